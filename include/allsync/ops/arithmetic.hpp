#pragma once

#include <allsync/ops/divisor.hpp>
#include <allsync/ops/half_conversion.hpp>
#include <allsync/ops/integer_mean.hpp>
#include <allsync/ops/ops.hpp>
#include <allsync/ops/pack.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

// The rules for results, once for every engine. An arithmetic reads memory as `lane`s, `lift`s them into the form in
// which the op combines them, and `lower`s the total. `widest` is the size of a lifted lane, or 0 if it has no packs.
namespace allsync::detail {

template <class Lane, bool HasPacks = true>
struct as_stored {
  using lane = Lane;
  static constexpr std::size_t widest = HasPacks ? sizeof(Lane) : 0;

  template <class V>
  ALLSYNC_HOST_DEVICE static V lift(const V& value) {
    return value;
  }
  template <class V>
  ALLSYNC_HOST_DEVICE static V lower(const V& total, const divisor& /*by*/) {
    return total;
  }
};

template <class Lane>
struct as_truth : as_stored<Lane> {
  template <class V>
  ALLSYNC_HOST_DEVICE static V lift(const V& value) {
    return select(value > Lane{0}, V(Lane{1}), V(Lane{0}));
  }
};

template <half_element Half, bool HasPacks = true>
struct in_float32 {
  using lane = std::uint16_t;
  static constexpr std::size_t widest = HasPacks ? sizeof(float) : 0;

  template <class V>
  ALLSYNC_HOST_DEVICE static auto lift(const V& bits) {
    return widen<Half>(bits);
  }
  template <class V>
  ALLSYNC_HOST_DEVICE static auto lower(const V& total, const divisor& /*by*/) {
    return narrow<Half>(total);
  }
};

/// Compares floats as integers of the same order, where a NaN is the integer that wins. No compiler flag changes that.
template <real_element T, bool GreatestWins>
struct in_order {
  using lane = signed_integer<sizeof(T)>;
  static constexpr std::size_t widest = sizeof(T);
  static constexpr lane magnitude = std::numeric_limits<lane>::max();
  static constexpr lane winner = GreatestWins ? magnitude : std::numeric_limits<lane>::min();

  template <class V>
  ALLSYNC_HOST_DEVICE static V mirror_negatives(const V& bits) {
    return V(bits ^ ((bits >> (8 * static_cast<int>(sizeof(T)) - 1)) & lane{magnitude}));
  }
  template <class V>
  ALLSYNC_HOST_DEVICE static V lift(const V& bits) {
    return select(V(bits & lane{magnitude}) > lane{infinity_bits<T>}, V(lane{winner}), mirror_negatives(bits));
  }
  template <class V>
  ALLSYNC_HOST_DEVICE static V lower(const V& total, const divisor& /*by*/) {
    return mirror_negatives(total);
  }
};

template <class Sum, class Real>
struct real_mean : Sum {
  template <class V>
  ALLSYNC_HOST_DEVICE static auto lower(const V& total, const divisor& by) {
    return Sum::lower(by.divide<Real>(total), by);
  }
};

/// bfloat16 has float32's range, so its float32 sum could overflow though the mean is finite. The values are scaled
/// down first, which is exact: float32 has 16 more bits for the least of them.
struct bfloat16_mean : in_float32<bfloat16> {
  template <class V>
  ALLSYNC_HOST_DEVICE static V to_mean(const V& total, const divisor& by) {
    return by.is_power_of_two ? total : total / (static_cast<float>(by.ranks) * by.headroom);
  }
  template <class V>
  ALLSYNC_HOST_DEVICE static auto lift(const V& bits, const divisor& by) {
    return widen<bfloat16>(bits) * by.headroom;
  }
  template <class V>
  ALLSYNC_HOST_DEVICE static auto lower(const V& total, const divisor& by) {
    return narrow<bfloat16>(to_mean(total, by));
  }
};

/// The mean of 16-bit floats, kept as float32.
template <half_element Half>
struct widened_mean : in_float32<Half> {
  template <class V>
  ALLSYNC_HOST_DEVICE static V lower(const V& total, const divisor& by) {
    return by.divide<float>(total);
  }
};

/// A complex number that device code can multiply, which std::complex is not.
template <class Real>
struct complex_factor {
  Real real;
  Real imaginary;

  ALLSYNC_HOST_DEVICE complex_factor operator*(const complex_factor& other) const {
    return {real * other.real - imaginary * other.imaginary, real * other.imaginary + imaginary * other.real};
  }
};

template <class T, class Op>
constexpr auto choose_arithmetic() {
  if constexpr (!builtin_op<Op> && half_element<T>) {
    return in_float32<T, false>{};
  } else if constexpr (!builtin_op<Op>) {
    return as_stored<T, false>{};
  } else if constexpr (complex_element<T> && std::same_as<Op, prod_t>) {
    return as_stored<complex_factor<typename T::value_type>, false>{};
  } else if constexpr (complex_element<T>) {
    return choose_arithmetic<typename T::value_type, Op>();
  } else if constexpr (std::derived_from<Op, on_truths>) {
    return as_truth<unsigned_integer<sizeof(T)>>{};
  } else if constexpr (std::derived_from<Op, on_ordered> && real_element<T>) {
    return in_order<T, std::same_as<Op, max_t>>{};
  } else if constexpr (std::derived_from<Op, on_ordered> && std::is_signed_v<T>) {
    return as_stored<T>{};
  } else if constexpr (std::same_as<Op, mean_t> && std::integral<T>) {
    return integer_mean<T>{};
  } else if constexpr (std::same_as<Op, mean_t> && std::same_as<T, bfloat16>) {
    return bfloat16_mean{};
  } else if constexpr (std::same_as<Op, mean_t>) {
    return real_mean<decltype(choose_arithmetic<T, sum_t>()), operand_t<T>>{};
  } else if constexpr (half_element<T>) {
    return in_float32<T>{};
  } else if constexpr (std::integral<T>) {
    return as_stored<unsigned_integer<sizeof(T)>>{}; // unsigned arithmetic wraps
  } else {
    return as_stored<T>{};
  }
}

template <class T, class Op>
using arithmetic_t = decltype(choose_arithmetic<T, Op>());

/// `Arithmetic::lift`, which may depend on the number of ranks.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Arithmetic, class V>
ALLSYNC_HOST_DEVICE auto lift_with(const V& value, [[maybe_unused]] const divisor& by) {
  if constexpr (requires { Arithmetic::lift(value, by); }) {
    return Arithmetic::lift(value, by);
  } else {
    return Arithmetic::lift(value);
  }
}

/// Combines `source(0)` to `source(sources - 1)` in that order. This is the one reduction, on the host and the device.
#ifdef __CUDACC__
#pragma nv_exec_check_disable // host kernels pass a source that only the host can call
#endif
template <class Arithmetic, class Op, class Source>
ALLSYNC_HOST_DEVICE auto fold(const Op& op, const Source& source, int sources, const divisor& by) {
  auto total = lift_with<Arithmetic>(source(0), by);
  for (int rank = 1; rank < sources; ++rank) {
    total = static_cast<decltype(total)>(op(total, lift_with<Arithmetic>(source(rank), by)));
  }
  return Arithmetic::lower(total, by);
}

/// Whether reducing one rank's values leaves them as they are. Logical ops turn integers into 0 and 1.
template <class T, class Op>
inline constexpr bool keeps_a_lone_value = !(std::derived_from<Op, on_truths> && integer_element<T>);

} // namespace allsync::detail
