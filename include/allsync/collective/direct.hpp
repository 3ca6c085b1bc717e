#pragma once

#include <allsync/ops/ops.hpp>

#include <cstddef>

// What `as::direct` asks of its arguments.
namespace allsync::detail {

/// An engine without a library underneath has no other call than its checked one.
template <class Communicator>
concept has_bare_calls =
    requires(const Communicator& comm, float* data) { comm.direct_broadcast(data, std::size_t{}, int{}); };

template <class View>
constexpr auto require_contiguous() {
  static_assert(View::is_always_contiguous,
                "allsync: as::direct takes only contiguous views; leave it out for a strided one.");
}

template <class Communicator, class T, class Op>
constexpr auto require_right_bare_call() {
  require_op_for<Op, T>();
  constexpr bool is_right = [] {
    if constexpr (has_bare_calls<Communicator>) {
      return Communicator::template has_direct_allreduce<T, Op>;
    } else {
      return !(std::same_as<Op, mean_t> && std::integral<T>);
    }
  }();
  static_assert(is_right,
                "allsync: the engine has no right call of its own for this type and op; leave out as::direct.");
}

} // namespace allsync::detail
