#pragma once

// Data parallelism for libtorch modules on GPUs. A file that wraps a module needs nvcc, as every model on GPUs does.

#include <allsync/adapt/torch.hpp>
#include <allsync/nccl.hpp>

#include <c10/cuda/CUDAStream.h>

template <>
struct allsync::detail::torch_streams<allsync::device_space> {
  static cudaStream_t current(const at::Device& gpu) { return c10::cuda::getCurrentCUDAStream(gpu.index()).stream(); }
};
