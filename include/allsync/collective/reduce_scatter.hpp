#pragma once

#include <allsync/collective/two_tensors.hpp>

#include <string>
#include <utility>

namespace allsync {

/// Combines the ranks' inputs with `op`, and gives each rank the next `output.size()` elements of the result, in rank
/// order. The outputs may differ in size, and together are as large as one input. An output may be its own slice of the
/// input; apart from that, the input is unchanged.
template <ranks Where, class Input, class Output, class Op, accumulation Accumulation = accumulate::wide_t>
void reduce_scatter(const Where& where, Input&& input, Output&& output, Op op, Accumulation how = {}) {
  const auto target = detail::aim<detail::access::read>(where, std::forward<Input>(input));
  const auto result = detail::output_view<Input, decltype(target)>(std::forward<Output>(output));
  const auto reduction = target.reduction(op, how);
  detail::call call = target.describe("reduce_scatter");
  call.op = detail::op_label<Op>(how);
  call.refuse_if(detail::flaw_in(result));

  detail::with_slices(target, call, result.size(), 1, [&](detail::call attempt, const detail::slicing& slices) {
    const std::string misfit = detail::misfit(detail::tensor_ref(target.view), detail::tensor_ref(result),
                                              slices.elements, target.comm.rank());
    attempt.refuse_if(misfit);
    if (target.admit(attempt)) {
      target.comm.reduce_scatter(attempt, target.operand(), decltype(target.operand())(result), reduction,
                                 slices.elements);
    }
  });
}

} // namespace allsync
