#pragma once

#include <allsync/nccl.hpp>

#include <cstddef>

namespace digits {

template <class Work>
__global__ void for_each_kernel(int count, Work work) {
  if (const int at = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); at < count) {
    work(at);
  }
}

/// Runs a network on the communicator's stream, so that its kernels and the collectives follow each other in order.
struct gpu {
  cudaStream_t stream;

  template <class T>
  class buffer {
  public:
    explicit buffer(std::size_t count) : memory_(allsync::nccl::allocate_on_gpu(count * sizeof(T))) {}
    T* data() const { return reinterpret_cast<T*>(memory_.get()); }

  private:
    allsync::nccl::memory memory_;
  };

  /// One side is ordinary host memory, for which the copy returns only once it is done with it.
  template <class T>
  void copy(const T* from, std::size_t count, T* to) const {
    allsync::nccl::check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream), "cudaMemcpyAsync");
  }

  template <class Work>
  void for_each(int count, Work work) const {
    allsync::nccl::launch_kernel(for_each_kernel<Work>, count / allsync::nccl::block_threads + 1, stream, count, work);
  }
};

} // namespace digits
