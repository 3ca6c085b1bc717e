#pragma once

#include <allsync/tensor/element.hpp>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Makes CUDA's 16-bit floats elements, on GPUs and on the host.

template <>
struct allsync::element_traits<__half> {
  using type = float16;
};

template <>
struct allsync::element_traits<__nv_bfloat16> {
  using type = bfloat16;
};
