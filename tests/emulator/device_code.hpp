#pragma once

// Included first, this lets a plain C++ compiler build the kernels, and runs them on the CPU. With cuda.cpp and
// nccl.cpp it tests the NCCL engine's logic where there is no GPU. It says nothing about how CUDA and NCCL really
// behave.

#include "stream.hpp"

#include <cuda.h>
#include <cuda_runtime.h>
#include <nccl.h>

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's names
#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#define __shared__ static thread_local
#define __launch_bounds__(threads)
#define __grid_constant__
#define __CUDACC__
#define cudaLaunchKernelEx emulator::launch

inline thread_local uint3 threadIdx;
inline thread_local uint3 blockIdx;
inline thread_local uint3 blockDim;
inline thread_local uint3 gridDim;

// A block's threads run one after another, last first. That is all the kernels need: a thread reads only from later
// ones.
inline void __syncthreads() {}

inline double __shfl_down_sync(unsigned /*mask*/, double value, unsigned distance) {
  thread_local std::array<std::array<double, 32>, 32> offered;
  const unsigned lane = threadIdx.x % 32;
  offered[distance][lane] = value;
  return lane + distance < 32 ? offered[distance][lane + distance] : value;
}
// NOLINTEND(bugprone-reserved-identifier)

namespace emulator {

template <class... Parameters, class... Arguments>
cudaError_t launch(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), const Arguments&... arguments) {
  if (config->gridDim.x == 0) {
    return cudaErrorInvalidConfiguration;
  }
  config->stream->enqueue(cudaGraphNodeTypeKernel, [=, grid = config->gridDim, block = config->blockDim] {
    gridDim = grid;
    blockDim = block;
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
      for (threadIdx.x = block.x; threadIdx.x-- > 0;) {
        kernel(arguments...);
      }
    }
  });
  return cudaSuccess;
}

} // namespace emulator
