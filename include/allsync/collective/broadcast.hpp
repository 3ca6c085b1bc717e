#pragma once

#include <allsync/collective/direct.hpp>
#include <allsync/collective/target.hpp>

#include <utility>

namespace allsync {
namespace detail {

template <class Communicator, class View>
void broadcast(const target<Communicator, View>& aimed, root from) {
  call described = aimed.describe("broadcast");
  aimed.add_root(described, from);
  aimed.run_elementwise(described, [&](const call& attempt, const auto& data) {
    aimed.comm.broadcast(attempt, data, static_cast<int>(from.rank));
  });
}

} // namespace detail

/// Copies the root's tensor to every rank of the group.
template <ranks Where, class Tensor>
void broadcast(const Where& where, Tensor&& data, root from = {}) {
  detail::broadcast(detail::aim<detail::access::write>(where, std::forward<Tensor>(data)), from);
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
