#pragma once

#include <allsync/engine/nccl/gpu.hpp>
#include <allsync/engine/nccl/launch_kernel.cuh>

#include <algorithm>
#include <cstddef>

namespace allsync::nccl {

/// A small table that travels as a kernel's argument, so that it never waits for the stream and is captured by value.
struct parcel {
  static constexpr std::size_t most_bytes = 3072;
  std::byte bytes[most_bytes];
};

template <class = void>
__global__ void deliver_kernel(const __grid_constant__ parcel contents, std::byte* to, unsigned bytes) {
  if (const unsigned at = blockIdx.x * block_threads + threadIdx.x; at < bytes) {
    to[at] = contents.bytes[at];
  }
}

template <class = void>
void launch_upload(std::byte* to, const std::byte* from, std::size_t bytes, cudaStream_t stream) {
  if (bytes > 4 * parcel::most_bytes && !is_capturing(stream)) {
    return check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream), "cudaMemcpyAsync");
  }
  for (std::size_t first = 0; first < bytes; first += parcel::most_bytes) {
    const auto size = static_cast<unsigned>(std::min(parcel::most_bytes, bytes - first));
    parcel contents{};
    std::copy_n(from + first, size, contents.bytes);
    launch_kernel(deliver_kernel<>, (size + block_threads - 1) / block_threads, stream, contents, to + first, size);
  }
}

} // namespace allsync::nccl
