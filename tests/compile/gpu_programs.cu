// The GPU examples and benchmarks, for a quick build that only has to compile them. Most of nvcc's time goes on the
// library's headers, so they join the GPU suite. tools/run-gpu builds and runs them as programs.
// Only a real main may end without a return.
#pragma nv_diag_suppress 940
#pragma GCC diagnostic ignored "-Wreturn-type"
#define main digits_main
#include "../../examples/digits/gpu_main.cu"
#undef main
#define main flat_bfloat16_main
#include "../../examples/flat_bfloat16.cu"
#undef main
#define main bench_main
#include "../../bench/gpu_main.cpp"
#undef main

#include "../../bench/gpu_collectives.cu"
#include "../../bench/gpu_packing.cu"
#include "../../bench/gpu_step.cu"
