#pragma once

#include <allsync/collective/direct.hpp>
#include <allsync/collective/target.hpp>

#include <utility>

namespace allsync {

/// Copies the root's tensor to every rank of the group.
template <ranks Where, class Tensor>
void broadcast(const Where& where, Tensor&& data, root from = {}) {
  const auto target = detail::aim<detail::access::write>(where, std::forward<Tensor>(data));
  detail::call call = target.describe("broadcast");
  target.add_root(call, from);
  target.admit(call);
  target.comm.broadcast(call, target.operand(), static_cast<int>(from.rank));
}

template <ranks Where, class Tensor>
[[gnu::always_inline]] inline void broadcast(const Where& where, Tensor&& data, root from, direct_t /*policy*/) {
  const auto target = detail::aim<detail::access::write>(where, std::forward<Tensor>(data));
  detail::require_contiguous<decltype(target.view)>();
  if constexpr (detail::has_bare_calls<typename decltype(target)::communicator_type>) {
    target.comm.direct_broadcast(target.view.data(), target.view.size(), static_cast<int>(from.rank));
  } else {
    broadcast(where, data, from);
  }
}

template <ranks Where, class Tensor>
[[gnu::always_inline]] inline void broadcast(const Where& where, Tensor&& data, direct_t policy) {
  broadcast(where, std::forward<Tensor>(data), root{}, policy);
}

} // namespace allsync
