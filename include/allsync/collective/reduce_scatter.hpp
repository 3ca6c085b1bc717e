#pragma once

#include <allsync/collective/two_tensors.hpp>

#include <string>
#include <utility>
#include <vector>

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

  const std::vector<std::size_t> offsets = detail::share_offsets(target.comm.control(), call, result.size());
  const detail::partition slices(offsets);
  const std::string misfit =
      detail::misfit(detail::tensor_ref(target.view), detail::tensor_ref(result), slices, target.comm.rank());
  call.refuse_if(misfit);
  target.admit(call);
  target.comm.reduce_scatter(call, target.operand(), decltype(target.operand())(result), reduction, slices);
}

} // namespace allsync
