#pragma once

#include <allsync/ops/pack.hpp>
#include <allsync/ops/policies.hpp>
#include <allsync/tensor/element.hpp>
#include <allsync/tensor/host_device.hpp>
#include <allsync/tensor/label.hpp>

#include <concepts>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>

namespace allsync {
namespace detail {

// What the built-in ops are made of: the elements that they accept, and how they combine two scalars or packs.

struct on_numbers {
  template <class T>
  static constexpr bool accepts = !std::same_as<T, bool>;
};
struct on_ordered {
  template <class T>
  static constexpr bool accepts = !complex_element<T>;
};
struct on_bits {
  template <class T>
  static constexpr bool accepts = std::integral<T>;
};
struct on_truths : on_bits {};

struct adds {
  template <class V>
  ALLSYNC_HOST_DEVICE V operator()(const V& a, const V& b) const {
    return V(a + b);
  }
};
struct multiplies {
  template <class V>
  ALLSYNC_HOST_DEVICE V operator()(const V& a, const V& b) const {
    if constexpr (std::unsigned_integral<V>) {
      return V(1U * a * b); // narrow integers would be promoted to int, which can overflow
    } else {
      return V(a * b);
    }
  }
};
struct takes_lesser {
  template <class V>
  ALLSYNC_HOST_DEVICE V operator()(const V& a, const V& b) const {
    return select(b < a, b, a);
  }
};
struct takes_greater {
  template <class V>
  ALLSYNC_HOST_DEVICE V operator()(const V& a, const V& b) const {
    return select(a < b, b, a);
  }
};
struct ands {
  template <class V>
  ALLSYNC_HOST_DEVICE V operator()(const V& a, const V& b) const {
    return V(a & b);
  }
};
struct ors {
  template <class V>
  ALLSYNC_HOST_DEVICE V operator()(const V& a, const V& b) const {
    return V(a | b);
  }
};
struct xors {
  template <class V>
  ALLSYNC_HOST_DEVICE V operator()(const V& a, const V& b) const {
    return V(a ^ b);
  }
};

} // namespace detail

// clang-format off
struct sum_t         : detail::on_numbers, detail::adds          { static constexpr std::string_view name = "sum"; };
struct mean_t        : detail::on_numbers, detail::adds          { static constexpr std::string_view name = "mean"; };
struct prod_t        : detail::on_numbers, detail::multiplies    { static constexpr std::string_view name = "prod"; };
struct min_t         : detail::on_ordered, detail::takes_lesser  { static constexpr std::string_view name = "min"; };
struct max_t         : detail::on_ordered, detail::takes_greater { static constexpr std::string_view name = "max"; };
struct bit_and_t     : detail::on_bits,    detail::ands { static constexpr std::string_view name = "bit_and"; };
struct bit_or_t      : detail::on_bits,    detail::ors  { static constexpr std::string_view name = "bit_or"; };
struct bit_xor_t     : detail::on_bits,    detail::xors { static constexpr std::string_view name = "bit_xor"; };
struct logical_and_t : detail::on_truths,  detail::ands { static constexpr std::string_view name = "logical_and"; };
struct logical_or_t  : detail::on_truths,  detail::ors  { static constexpr std::string_view name = "logical_or"; };
struct logical_xor_t : detail::on_truths,  detail::xors { static constexpr std::string_view name = "logical_xor"; };
// clang-format on

inline constexpr sum_t sum{};
inline constexpr mean_t mean{};
inline constexpr prod_t prod{};
inline constexpr min_t min{};
inline constexpr max_t max{};
inline constexpr bit_and_t bit_and{};
inline constexpr bit_or_t bit_or{};
inline constexpr bit_xor_t bit_xor{};
inline constexpr logical_and_t logical_and{};
inline constexpr logical_or_t logical_or{};
inline constexpr logical_xor_t logical_xor{};

template <class Op>
concept builtin_op = std::derived_from<Op, detail::on_numbers> || std::derived_from<Op, detail::on_ordered> ||
                     std::derived_from<Op, detail::on_bits>;

namespace detail {

template <class Op, class... Candidates>
concept one_of = (std::same_as<Op, Candidates> || ...);

/// What a user's op is given: 16-bit floats arrive as `float`, and are rounded once at the end.
template <class T>
using operand_t = std::conditional_t<half_element<T>, float, T>;

/// An op on another type, such as `int(int, int)` for floats, would silently lose the values on the way in.
template <class Result, class T>
concept keeps_values =
    std::same_as<Result, T> || (std::integral<T> && sizeof(T) < sizeof(int) && std::same_as<Result, int>);

template <class Op, class T>
concept user_op_for = requires(const Op& op, const T& value) {
  requires keeps_values<canonical_t<std::remove_cvref_t<decltype(op(value, value))>>, T>;
};

} // namespace detail

/// A built-in op that `T` has, or a user's: any callable `T(T, T)`, which is applied in rank order.
template <class Op, class T>
concept op_for = (builtin_op<Op> && Op::template accepts<canonical_t<T>>) ||
                 (!builtin_op<Op> && detail::user_op_for<Op, detail::operand_t<canonical_t<T>>>);

namespace detail {

template <class Op, class T>
constexpr auto require_op_for() {
  static_assert(op_for<Op, T>, "allsync: this element type lacks that op; bool takes logical ops, bitwise ops need "
                               "integers, complex numbers have no order, and your own op must be T(T, T).");
}

/// How ranks tell ops apart: by `Op::name` if it has one, or else by its type.
template <class Op>
label op_label() {
  if constexpr (requires { std::string_view(Op::name); }) {
    constexpr label name{std::string_view(Op::name)};
    return name;
  } else {
    static const std::string name = std::string("your op of type ") + typeid(Op).name();
    static const label known(name);
    return known;
  }
}

/// The accumulation is part of the op: on NCCL it decides which calls are made.
template <class Op>
label op_label(accumulate::wide_t /*how*/) {
  return op_label<Op>();
}

template <class Op>
label op_label(accumulate::native_t /*how*/) {
  static const std::string name = std::string(op_label<Op>().text) + " with native accumulation";
  static const label known(name);
  return known;
}

template <class Op>
label op_label(wire_format how) {
  static const std::string as_float16 = std::string(op_label<Op>().text) + " on a float16 wire";
  static const std::string as_bfloat16 = std::string(op_label<Op>().text) + " on a bfloat16 wire";
  return !how.type ? op_label<Op>() : label(how.type == dtype::float16 ? as_float16 : as_bfloat16);
}

template <class T, class Op>
concept fits_a_wire = std::same_as<T, float> && one_of<Op, sum_t, mean_t>;

} // namespace detail

} // namespace allsync
