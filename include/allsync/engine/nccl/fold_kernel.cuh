#pragma once

#include <allsync/engine/nccl/kernel_tasks.hpp>
#include <allsync/engine/nccl/launch_kernel.cuh>
#include <allsync/ops/arithmetic.hpp>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace allsync::nccl {

/// What one thread loads at once.
template <class Lane, int Lanes>
struct alignas(Lanes > 1 && sizeof(Lane) * Lanes % 16 == 0 ? 16 : alignof(Lane)) bundle {
  Lane lanes[Lanes];
};

/// An arithmetic and an op, applied to each lane of a bundle.
template <class Arithmetic, class Op, int Lanes>
struct lanewise {
  using stored = bundle<typename Arithmetic::lane, Lanes>;
  using lifted =
      bundle<decltype(detail::lift_with<Arithmetic>(typename Arithmetic::lane{}, std::declval<detail::divisor>())),
             Lanes>;
  Op op;

  __device__ static lifted lift(const stored& values, const detail::divisor& by) {
    lifted out;
    for (int lane = 0; lane < Lanes; ++lane) {
      out.lanes[lane] = detail::lift_with<Arithmetic>(values.lanes[lane], by);
    }
    return out;
  }

  // If this fails to compile, your op cannot run on the GPU: mark its operator() ALLSYNC_HOST_DEVICE.
  __device__ lifted operator()(lifted total, const lifted& next) const {
    for (int lane = 0; lane < Lanes; ++lane) {
      total.lanes[lane] = op(total.lanes[lane], next.lanes[lane]);
    }
    return total;
  }

  using lowered = bundle<decltype(Arithmetic::lower(lifted{}.lanes[0], std::declval<detail::divisor>())), Lanes>;

  __device__ static lowered lower(const lifted& total, const detail::divisor& by) {
    lowered out;
    for (int lane = 0; lane < Lanes; ++lane) {
      out.lanes[lane] = Arithmetic::lower(total.lanes[lane], by);
    }
    return out;
  }
};

template <class Value>
struct load_from_ranks {
  const fold_task& task;
  std::size_t index;

  __device__ Value operator()(int rank) const {
    return reinterpret_cast<const Value*>(rank == task.rank ? task.own : task.inbox + rank * task.cell_bytes)[index];
  }
};

/// Folds the bundles from byte `first` on, and returns where the whole ones end.
template <class Arithmetic, int Lanes, class Op>
__device__ std::size_t fold_bundles(const Op& op, const fold_task& task, std::size_t first) {
  using each = lanewise<Arithmetic, Op, Lanes>;
  using value = typename each::stored;
  const std::size_t end = task.bytes / sizeof(value);
  const detail::divisor by(task.ranks);
  for (std::size_t index = first / sizeof(value) + std::size_t{blockIdx.x} * block_threads + threadIdx.x; index < end;
       index += std::size_t{gridDim.x} * block_threads) {
    reinterpret_cast<typename each::lowered*>(task.result)[index] =
        detail::fold<each>(each{op}, load_from_ranks<value>{task, index}, task.ranks, by);
  }
  return end * sizeof(value);
}

template <class Arithmetic, class Op>
__global__ void __launch_bounds__(block_threads) fold_kernel(Op op, fold_task task) {
  std::size_t done = 0;
  if constexpr (Arithmetic::widest > 0) {
    if ((reinterpret_cast<std::uintptr_t>(task.own) | reinterpret_cast<std::uintptr_t>(task.result)) % 16 == 0) {
      done = fold_bundles<Arithmetic, 16 / sizeof(typename Arithmetic::lane)>(op, task, 0);
    }
  }
  fold_bundles<Arithmetic, 1>(op, task, done);
}

template <class Arithmetic, class Op>
void launch_fold(const void* op, const fold_task& task, cudaStream_t stream) {
  launch_kernel(fold_kernel<Arithmetic, Op>, task.bytes / (std::size_t{16} * block_threads) + 1, stream,
                *static_cast<const Op*>(op), task);
}

} // namespace allsync::nccl
