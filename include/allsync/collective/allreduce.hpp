#pragma once

#include <allsync/collective/direct.hpp>
#include <allsync/collective/target.hpp>
#include <allsync/engine/host/communicator.hpp>

#include <utility>

namespace allsync {
namespace detail {

/// `checked_as` names the call at which the ranks compared these arguments, if they have.
template <class Communicator, class View, class Op, class Policy>
auto allreduce(const target<Communicator, View>& aimed, const Op& op, Policy how, label checked_as = {}) {
  const auto reduction = aimed.reduction(op, how);
  call described = aimed.describe("allreduce");
  described.op = op_label<Op>(how);
  described.subject = checked_as;
  described.is_checked = !checked_as.text.empty();
  aimed.run_elementwise(
      described, [&](const call& attempt, const auto& data) { aimed.comm.reduce(attempt, data, reduction, {}); });
}

} // namespace detail

/// Combines the ranks' tensors with `op`, and leaves the result in each of them.
template <ranks Where, class Tensor, class Op, allreduce_policy Policy = accumulate::wide_t>
void allreduce(const Where& where, Tensor&& data, Op op, Policy how = {}) {
  detail::allreduce(detail::aim<detail::access::write>(where, std::forward<Tensor>(data)), op, how);
}

template <ranks Where, class Tensor, class Op>
[[gnu::always_inline]] inline void allreduce(const Where& where, Tensor&& data, Op op, direct_t /*policy*/) {
  const auto target = detail::aim<detail::access::write>(where, std::forward<Tensor>(data));
  using engine = typename decltype(target)::communicator_type;
  detail::require_contiguous<decltype(target.view)>();
  detail::require_right_bare_call<engine, typename decltype(target)::element, Op>();
  if constexpr (detail::has_bare_calls<engine>) {
    target.comm.direct_allreduce(target.view.data(), target.view.size(), op);
  } else {
    allreduce(where, data, op);
  }
}

/// Combines one value from each rank and returns the result. The value is on the host, on every engine.
template <communicator Communicator, element T, class Op>
[[nodiscard]] T allreduce_value(const Communicator& comm, T value, Op op) {
  allreduce(on_host(comm), view(&value), op);
  return value;
}

template <class Scope, topology_type Topology, element T, class Op>
[[nodiscard]] T allreduce_value(const Topology& topo, T value, Op op) {
  return allreduce_value(group<Scope>(topo), value, op);
}

} // namespace allsync
