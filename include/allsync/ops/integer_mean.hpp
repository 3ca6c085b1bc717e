#pragma once

#include <allsync/ops/divisor.hpp>
#include <allsync/ops/pack.hpp>

#include <cstddef>
#include <cstdint>
#include <type_traits>

// The arithmetic of exact means, rounded toward zero.
namespace allsync::detail {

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

/// The upper and lower halves are summed apart, and divided as by hand. Signed values are first moved up to unsigned
/// ones.
template <integer_element T>
  requires(sizeof(T) == 8)
struct integer_mean<T> {
  using lane = std::uint64_t;
  static constexpr std::size_t widest = sizeof(lane);
  static constexpr lane bias = std::is_signed_v<T> ? lane{1} << 63 : 0;

  template <class V>
  struct halves {
    V upper;
    V lower;

    ALLSYNC_HOST_DEVICE halves operator+(const halves& other) const {
      return {upper + other.upper, lower + other.lower};
    }
  };

  template <class V>
  ALLSYNC_HOST_DEVICE static halves<V> lift(const V& bits) {
    return {(bits ^ lane{bias}) >> 32, bits & lane{0xffffffff}};
  }
  template <class V>
  ALLSYNC_HOST_DEVICE static V lower(const halves<V>& total, const divisor& by) {
    const auto ranks = static_cast<lane>(by.ranks);
    V quotient = (total.upper << (32 - by.exponent)) + (total.lower >> by.exponent);
    V remainder = total.lower & (ranks - 1);
    if (!by.is_power_of_two) {
      const V upper = total.upper / ranks;
      const V rest = ((total.upper - upper * ranks) << 32) + total.lower;
      quotient = (upper << 32) + rest / ranks;
      remainder = rest - rest / ranks * ranks;
    }
    const V rounded_down = quotient ^ lane { bias };
    return rounded_down + ((rounded_down & (lane{0} - remainder) & lane{bias}) >> 63); // up, if negative and inexact
  }
};

} // namespace allsync::detail
