#pragma once

#include <allsync/engine/nccl/status.hpp>

#include <cuda_runtime.h>

#include <cstddef>

namespace allsync::nccl {

inline constexpr unsigned block_threads = 256;

/// Launches `blocks` blocks of `block_threads` threads, or nothing if there are none.
template <class... Parameters, class... Arguments>
void launch_kernel(void (*kernel)(Parameters...), std::size_t blocks, cudaStream_t stream,
                   const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(block_threads);
  config.stream = stream;
  if (blocks > 0) {
    check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
  }
}

} // namespace allsync::nccl
