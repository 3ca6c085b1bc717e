#pragma once

#include <allsync/engine/nccl/background.hpp>
#include <allsync/engine/nccl/gpu.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

// Owners of CUDA resources on the current GPU. None of them touches a user's stream when it is dropped: programs often
// destroy their streams first.
namespace allsync::nccl {

using memory = std::shared_ptr<std::byte>;

template <class Release>
memory released_in_background(void* address, Release release) {
  return {static_cast<std::byte*>(address),
          [gpu = current_gpu(), release](std::byte* data) { background::run(gpu, [=] { release(data); }); }};
}

inline memory allocate_on_gpu(std::size_t bytes) {
  const beside_capture allowed;
  void* address = nullptr;
  check(cudaMalloc(&address, std::max<std::size_t>(bytes, 1)), "cudaMalloc");
  return released_in_background(address, [](void* data) { check(cudaFree(data), "cudaFree"); });
}

/// Host memory that the GPU can reach.
inline memory allocate_pinned(std::size_t bytes) {
  const beside_capture allowed;
  void* address = nullptr;
  check(cudaMallocHost(&address, bytes), "cudaMallocHost");
  return released_in_background(address, [](void* data) { check(cudaFreeHost(data), "cudaFreeHost"); });
}

/// Memory that NCCL can register.
inline memory allocate_for_nccl(std::size_t bytes) {
  void* address = nullptr;
  check(ncclMemAlloc(&address, bytes), "ncclMemAlloc");
  return released_in_background(address, [](void* data) {
    // ncclMemFree does not wait for kernels that use the memory. cudaFree waits for them all, and unlike
    // cudaDeviceSynchronize it is allowed while a stream is being captured.
    void* token = nullptr;
    check(cudaMalloc(&token, 1), "cudaMalloc");
    check(cudaFree(token), "cudaFree");
    check(ncclMemFree(data), "ncclMemFree");
  });
}

/// A table that kernels on `stream` read.
template <class Row>
memory upload(std::span<const Row> rows, cudaStream_t stream) {
  memory table = allocate_on_gpu(rows.size_bytes());
  check(cudaMemcpyAsync(table.get(), rows.data(), rows.size_bytes(), cudaMemcpyHostToDevice, stream),
        "cudaMemcpyAsync");
  return table;
}

/// GPU memory that successive calls on one stream reuse. Outgrown blocks are kept, since a CUDA graph may still use
/// them; doubling bounds that waste.
class scratch {
public:
  std::byte* at_least(std::size_t bytes) {
    if (blocks_.empty() || bytes > capacity_) {
      const std::size_t capacity = std::max(bytes, 2 * capacity_);
      blocks_.push_back(allocate_on_gpu(capacity));
      capacity_ = capacity;
    }
    return blocks_.back().get();
  }

private:
  std::vector<memory> blocks_;
  std::size_t capacity_ = 0;
};

using event = std::shared_ptr<std::remove_pointer_t<cudaEvent_t>>;
using owned_stream = std::shared_ptr<std::remove_pointer_t<cudaStream_t>>;

inline event make_event() {
  cudaEvent_t made = nullptr;
  check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  return {made, cudaEventDestroy};
}

/// Kernels on a stream of lower `priority` number start first.
inline owned_stream make_stream(int priority = 0) {
  cudaStream_t made = nullptr;
  check(cudaStreamCreateWithPriority(&made, cudaStreamNonBlocking, priority), "cudaStreamCreateWithPriority");
  return {made, cudaStreamDestroy};
}

} // namespace allsync::nccl
