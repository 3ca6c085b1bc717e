#pragma once

#include <allsync/engine/nccl/kernel_tasks.hpp>
#include <allsync/ops/arithmetic.hpp>

#ifdef __CUDACC__
#include <allsync/engine/nccl/fold_kernel.cuh>
#include <allsync/engine/nccl/pack_kernel.cuh>
#include <allsync/engine/nccl/upload_kernel.cuh>
#endif

// The one place that depends on the compiler. Code that needs a kernel fails to build without nvcc, and code that needs
// none never names these, so no function has two definitions in a program that mixes compilers.
namespace allsync::nccl {

#ifdef __CUDACC__
inline namespace with_kernels {

template <class Needed>
constexpr pack_launcher packing_kernel() {
  return launch_pack<>;
}

template <class T, class Packed>
constexpr pack_launcher converting_kernel() {
  return launch_convert<T, Packed>;
}

template <class Needed>
constexpr upload_launcher uploading_kernel() {
  return launch_upload<>;
}

template <class Arithmetic, class Op>
constexpr fold_launcher folding_kernel() {
  return launch_fold<Arithmetic, Op>;
}

} // namespace with_kernels
#else
inline namespace without_kernels {

template <class Needed>
constexpr auto packing_kernel() {
  static_assert(sizeof(Needed*) == 0,
                "allsync: strided device views and models need our GPU kernels; compile this file with nvcc.");
  return pack_launcher{};
}

template <class T, class Packed>
constexpr auto converting_kernel() {
  return packing_kernel<T>();
}

template <class Needed>
constexpr auto uploading_kernel() {
  packing_kernel<Needed>();
  return upload_launcher{};
}

template <class Arithmetic, class Op>
constexpr auto folding_kernel() {
  static_assert(sizeof(Op*) == 0, "allsync: NCCL has no right call for this type and op, so it needs our GPU kernels; "
                                  "compile this file with nvcc.");
  return fold_launcher{};
}

} // namespace without_kernels
#endif

} // namespace allsync::nccl
