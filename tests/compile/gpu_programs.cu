// The GPU examples and benchmarks, for a quick build that only has to compile them. Most of nvcc's time goes on the
// library's headers, so they join the GPU suite. tools/run-gpu builds and runs them as programs.
#include "../../bench/gpu_collectives.cu"
#include "../../bench/gpu_packing.cu"
#include "../../bench/gpu_step.cu"

// What the programs include, since each is then included in a namespace.
#include "../../bench/options.hpp"
#include "../../examples/digits/gpu.cuh"
#include "../../examples/digits/train.hpp"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <map>

// Only a real main may end without a return.
#pragma nv_diag_suppress 940
#pragma GCC diagnostic ignored "-Wreturn-type"

namespace digits_program {
#include "../../examples/digits/gpu_main.cu"
}
namespace flat_bfloat16_program {
#include "../../examples/flat_bfloat16.cu"
}
namespace bench_program {
#include "../../bench/gpu_main.cpp"
}
