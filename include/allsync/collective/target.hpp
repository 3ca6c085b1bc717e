#pragma once

#include <allsync/engine/call.hpp>
#include <allsync/engine/communicator.hpp>
#include <allsync/engine/host/group.hpp>
#include <allsync/ops/policies.hpp>
#include <allsync/scope/scope.hpp>
#include <allsync/scope/topology.hpp>
#include <allsync/tensor/concepts.hpp>
#include <allsync/tensor/flaw.hpp>
#include <allsync/tensor/memory_order.hpp>

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace allsync {

/// What a collective runs on: a communicator, or a topology in which the tensor's scope picks the group.
template <class T>
concept ranks = communicator<T> || topology_type<T>;

namespace detail {

template <class Tensor>
constexpr auto require_scope() {
  static_assert(scoped_tensor<Tensor>,
                "allsync: on a topology or in a model every tensor needs a scope, since a forgotten "
                "one would mix private tensors; write as::shared<S>(x) with its scope, which is as::global if all "
                "ranks share it.");
}

/// A collective's group and tensor, once the scope has been resolved at compile time.
template <class Communicator, class View>
struct target {
  using communicator_type = Communicator;
  using element = canonical_t<typename View::element_type>;

  const Communicator& comm;
  View view;
  label scope;

  call describe(label name) const {
    return {.name = name, .scope = scope, .type = dtype_of<element>, .shape = &view.shape(), .refusal = flaw_in(view)};
  }

  void add_root(call& to, root from) const {
    to.root = from.rank;
    to.refuse_if(from.rank < 0 || from.rank >= comm.size()
                     ? "the root is not a rank of this group, whose ranks count from 0"
                     : nullptr);
  }

  /// If this rank refuses its arguments, tells the others and throws, or for a guess returns false. Engines so never
  /// see a malformed view.
  bool admit(const call& described) const {
    if (described.refusal != nullptr) [[unlikely]] {
      comm.control().agree(described);
    }
    return described.refusal == nullptr;
  }

  typename Communicator::operand operand() const { return typename Communicator::operand(view); }

  /// Calls `run(call, operand)`, which makes one call that treats each element alone. Host ranks first guess that they
  /// all hold the tensor in one order, such as by columns, since transposing it costs many times the call.
  template <class Run>
  void run_elementwise(const call& described, Run run) const {
    constexpr std::size_t fewest_bytes = 1024;
    admit(described);
    if constexpr (!Communicator::is_stream_ordered) {
      if (view.shape().rank() > 1 && view.size() * sizeof(element) >= fewest_bytes && !described.is_checked) {
        guess same_order{code_of({})};
        call attempt = described;
        attempt.guess = &same_order;
        if constexpr (View::is_always_contiguous) {
          run(attempt, operand());
        } else {
          const extents order = memory_order_of(view.shape(), view.strides());
          same_order.value = code_of(order);
          run(attempt, typename Communicator::operand(permuted(view, order)));
        }
        if (!same_order.is_wrong) {
          return;
        }
      }
    }
    run(described, operand());
  }

  template <class Op, class Policy>
  auto reduction(const Op& op, Policy how) const {
    require_op_for<Op, element>();
    if constexpr (std::same_as<Policy, wire_format>) {
      static_assert(fits_a_wire<element, Op>, "allsync: as::wire is for sums and means of float; leave it out.");
      how = comm.size() > 1 ? how : wire_format{};
    }
    return typename Communicator::reduction(std::type_identity<element>{}, op, how);
  }
};

template <access Access, ranks Where, class Tensor>
[[gnu::always_inline]] inline auto aim(const Where& where, Tensor&& source) {
  using space = typename Where::space_type;
  if constexpr (topology_type<Where>) {
    require_scope<Tensor>();
    using scope_type = typename std::remove_cvref_t<Tensor>::scope_type;
    using view_type = decltype(usable_view<space, Access>(source.view));
    return target<typename Where::communicator_type, view_type>{group<scope_type>(where), source.view,
                                                                scope_label<scope_type>};
  } else {
    static_assert(!scoped_tensor<Tensor>,
                  "allsync: a bare communicator has no scopes; pass the topology, or the tensor without as::shared.");
    using view_type = decltype(usable_view<space, Access>(std::forward<Tensor>(source)));
    return target<Where, view_type>{where, view_of(source), {}};
  }
}

/// The view of a tensor that goes with `First`, which has picked the group: an output, or a gradient.
template <class First, class Space, class Tensor>
auto companion_view(Tensor&& source) {
  if constexpr (scoped_tensor<Tensor>) {
    using scope_type = typename std::remove_cvref_t<Tensor>::scope_type;
    static_assert(
        requires { requires std::same_as<typename std::remove_cvref_t<First>::scope_type, scope_type>; },
        "allsync: an output or a gradient needs no scope; if it has one, it must be the first tensor's.");
    return usable_view<Space, access::write>(source.view);
  } else {
    return usable_view<Space, access::write>(std::forward<Tensor>(source));
  }
}

} // namespace detail
} // namespace allsync
