#pragma once

#include <allsync/collective/target.hpp>

#include <utility>

namespace allsync {

/// Combines the ranks' tensors with `op` into the root's. The other ranks' tensors are unchanged.
template <ranks Where, class Tensor, class Op, accumulation Accumulation = accumulate::wide_t>
void reduce(const Where& where, Tensor&& data, Op op, root to = {}, Accumulation how = {}) {
  const auto target = detail::aim<detail::access::write>(where, std::forward<Tensor>(data));
  const auto reduction = target.reduction(op, how);
  detail::call call = target.describe("reduce");
  call.op = detail::op_label<Op>(how);
  target.add_root(call, to);
  target.run_elementwise(call, [&](const detail::call& attempt, const auto& values) {
    target.comm.reduce(attempt, values, reduction, {static_cast<int>(to.rank)});
  });
}

} // namespace allsync
