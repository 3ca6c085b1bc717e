#pragma once

#include <allsync/engine/nccl/status.hpp>

#include <cstddef>

// Finding and choosing GPUs.
namespace allsync::nccl {

inline int gpu_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  static_cast<void>(cudaGetLastError());
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    throw error(detail::text({"allsync: there is no NVIDIA driver, or it is older than CUDA ", CUDART_VERSION / 1000,
                              " needs. Install one (in Docker, pass --gpus all), or use a host communicator"}));
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    throw error("allsync: there is no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use a host communicator");
  }
  check(status, "cudaGetDeviceCount");
  return count;
}

/// Makes the GPU that goes with `local_rank` this thread's current one. Call it before creating streams or memory.
inline void select_gpu(int local_rank) {
  check(cudaSetDevice(local_rank % gpu_count()), "cudaSetDevice"); // a launcher may show each rank only its own
}

inline int current_gpu() {
  int index = 0;
  check(cudaGetDevice(&index), "cudaGetDevice");
  return index;
}

/// Makes a GPU current while it lives.
class on_gpu {
public:
  explicit on_gpu(int index) : previous_(current_gpu()), is_switched_(previous_ != index) {
    if (is_switched_) {
      check(cudaSetDevice(index), "cudaSetDevice");
    }
  }
  on_gpu(const on_gpu&) = delete;
  on_gpu& operator=(const on_gpu&) = delete;
  ~on_gpu() {
    if (is_switched_) {
      static_cast<void>(cudaSetDevice(previous_));
    }
  }

private:
  int previous_;
  bool is_switched_;
};

/// While a stream is being captured, CUDA forbids calls such as cudaMalloc on every thread. Ours are no part of the
/// graph and are safe, so this allows them while it lives.
class beside_capture {
public:
  beside_capture() { check(cudaThreadExchangeStreamCaptureMode(&mode_), "cudaThreadExchangeStreamCaptureMode"); }
  beside_capture(const beside_capture&) = delete;
  beside_capture& operator=(const beside_capture&) = delete;
  ~beside_capture() { static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_)); }

private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

inline bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

/// Why GPU `index` cannot work on the memory at `address`, or null. Finding out on the device would end the process's
/// use of CUDA.
inline const char* flaw_in_address(const void* address, int index) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "cudaPointerGetAttributes");
  if (attributes.type == cudaMemoryTypeUnregistered) {
    return "a device view points to host memory";
  }
  return attributes.type == cudaMemoryTypeDevice && attributes.device != index
             ? "a device view points to another GPU's memory"
             : nullptr;
}

} // namespace allsync::nccl
