#pragma once

#include <allsync/ops/half_conversion.hpp>
#include <allsync/ops/ops.hpp>
#include <allsync/ops/pack.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

// The rules for results, once for every engine. An arithmetic reads memory as `lane`s, `lift`s them into the form in
// which the op combines them, and `lower`s the total. `widest` is the size of a lifted lane, or 0 if it has no packs.
namespace allsync::detail {

/// The number of ranks, prepared for dividing by it.
struct divisor {
  int ranks;
  bool is_power_of_two;
  float reciprocal;

  ALLSYNC_HOST_DEVICE explicit divisor(int count)
      : ranks(count), is_power_of_two((count & (count - 1)) == 0), reciprocal(1.0F / static_cast<float>(count)) {}

  /// Divides int32 by a power of two, rounding toward zero.
  template <class V>
  ALLSYNC_HOST_DEVICE V shift_down(const V& total) const {
    const auto exponent = static_cast<int>(bit_cast<std::uint32_t>(static_cast<float>(ranks)) >> 23) - 127;
    return (total + ((total >> 31) & (ranks - 1))) >> exponent;
  }

  /// Multiplying is faster, and gives the same bits for a power of two.
  template <class Real, class V>
  ALLSYNC_HOST_DEVICE V divide(const V& total) const {
    return is_power_of_two ? total * static_cast<Real>(reciprocal) : total / static_cast<Real>(ranks);
  }
};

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

/// bfloat16 has float32's range, so its float32 sum can overflow though the mean is finite. A second, scaled-down sum
/// stands in where it does.
struct bfloat16_mean : in_float32<bfloat16> {
  template <class V>
  struct sums {
    V plain;
    V scaled;

    ALLSYNC_HOST_DEVICE sums operator+(const sums& other) const { return {plain + other.plain, scaled + other.scaled}; }
  };

  template <class V>
  ALLSYNC_HOST_DEVICE static sums<V> from_float(const V& value) {
    return {value, value * 0x1p-32F};
  }
  template <class V>
  ALLSYNC_HOST_DEVICE static V to_float(const sums<V>& total, const divisor& by) {
    const auto is_finite = magnitude_bits(total.plain) < std::int32_t{infinity_bits<float>};
    return by.divide<float>(select(is_finite, total.plain, total.scaled)) * select(is_finite, V(1.0F), V(0x1p32F));
  }
  template <class V>
  ALLSYNC_HOST_DEVICE static auto lift(const V& bits) {
    return from_float(widen<bfloat16>(bits));
  }
  template <class V>
  ALLSYNC_HOST_DEVICE static auto lower(const sums<V>& total, const divisor& by) {
    return narrow<bfloat16>(to_float(total, by));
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

/// Sums are exact for the 32,768 ranks that a group may have: in int32 for 8 and 16 bits, and in double for 32. A
/// quotient that is no integer is too far from one for a double's rounding to reach it.
template <integer_element T>
struct integer_mean {
  using lane = T;
  using exact = std::conditional_t<sizeof(T) <= 2, std::int32_t, double>;
  using stepping_stone = std::conditional_t<sizeof(T) == 1, std::int16_t, T>; // GCC widens packs only to twice the size
  static constexpr std::size_t widest = sizeof(exact);
  template <class V>
  ALLSYNC_HOST_DEVICE static auto lift(const V& value) {
    return convert<exact>(convert<stepping_stone>(value));
  }
  template <class V>
  ALLSYNC_HOST_DEVICE static auto lower(const V& total, const divisor& by) {
    if constexpr (sizeof(T) > 2) {
      return convert<T>(by.divide<double>(total));
    } else {
      return convert<T>(convert<stepping_stone>(
          by.is_power_of_two ? by.shift_down(total)
                             : convert<std::int32_t>(convert<double>(total) / static_cast<double>(by.ranks))));
    }
  }
};

template <integer_element T>
  requires(sizeof(T) == 8)
struct integer_mean<T> {
  using lane = T;
  static constexpr std::size_t widest = 0;
  ALLSYNC_HOST_DEVICE static __int128_t lift(T value) { return value; }
  ALLSYNC_HOST_DEVICE static T lower(__int128_t total, const divisor& by) { return static_cast<T>(total / by.ranks); }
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

/// Combines `source(0)` to `source(sources - 1)` in that order. This is the one reduction, on the host and the device.
#ifdef __CUDACC__
#pragma nv_exec_check_disable // host kernels pass a source that only the host can call
#endif
template <class Arithmetic, class Op, class Source>
ALLSYNC_HOST_DEVICE auto fold(const Op& op, const Source& source, int sources, const divisor& by) {
  auto total = Arithmetic::lift(source(0));
  for (int rank = 1; rank < sources; ++rank) {
    total = static_cast<decltype(total)>(op(total, Arithmetic::lift(source(rank))));
  }
  return Arithmetic::lower(total, by);
}

/// Whether reducing one rank's values leaves them as they are. Logical ops turn integers into 0 and 1.
template <class T, class Op>
inline constexpr bool keeps_a_lone_value = !(std::derived_from<Op, on_truths> && integer_element<T>);

} // namespace allsync::detail
