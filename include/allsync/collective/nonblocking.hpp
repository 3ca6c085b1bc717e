#pragma once

#include <allsync/collective/allreduce.hpp>
#include <allsync/collective/broadcast.hpp>
#include <allsync/collective/request.hpp>

#include <string>
#include <utility>

namespace allsync {
namespace detail {

/// A request that calls `work(target)`, for a target on the request's own copy of the communicator.
template <class Target, class Work>
auto request_on(const Target& aimed, const Work& work) {
  return request(aimed.comm, [view = aimed.view, scope = aimed.scope, work](const auto& comm) {
    work(Target{comm, view, scope});
  });
}

} // namespace detail

template <ranks Where, class Tensor, class Op, allreduce_policy Policy = accumulate::wide_t>
auto iallreduce(const Where& where, Tensor&& data, Op op, Policy how = {}) {
  auto started = detail::request_on(detail::aim<detail::access::write>(where, std::forward<Tensor>(data)),
                                    [=](const auto& target) { detail::allreduce(target, op, how); });
  started.start();
  return started;
}

template <ranks Where, class Tensor>
auto ibroadcast(const Where& where, Tensor&& data, root from = {}) {
  auto started = detail::request_on(detail::aim<detail::access::write>(where, std::forward<Tensor>(data)),
                                    [=](const auto& target) { detail::broadcast(target, from); });
  started.start();
  return started;
}

/// Collective. An allreduce of one tensor that is compared between the ranks now, and then run or started many times.
/// Across hosts that saves a round trip each time.
template <ranks Where, class Tensor, class Op, allreduce_policy Policy = accumulate::wide_t>
auto persistent_allreduce(const Where& where, Tensor&& data, Op op, Policy how = {}) {
  const auto aimed = detail::aim<detail::access::write>(where, std::forward<Tensor>(data));
  detail::call call = aimed.describe("persistent_allreduce");
  call.op = detail::op_label<Op>(how);
  aimed.admit(call);
  aimed.comm.compare(call, aimed.operand());
  // Its name tells it from another of the same shape.
  const std::string name = detail::text({"persistent since #", aimed.comm.control().calls()});
  return detail::request_on(aimed, [=, digest = detail::digest_of(name)](const auto& target) {
    detail::allreduce(target, op, how, {name, digest});
  });
}

} // namespace allsync
