#pragma once

#include <allsync/ops/arithmetic.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace allsync::detail {

/// An arithmetic on bfloat16, applied to both halves of 32-bit lanes. A mask and a shift then widen a whole register,
/// where shuffles would widen half of one.
template <class Arithmetic, class Op>
struct bfloat16_pairs {
  static constexpr bool applies =
      std::same_as<Arithmetic, in_float32<bfloat16>> || std::same_as<Arithmetic, bfloat16_mean>;
  static constexpr std::uint32_t upper_half = 0xffff0000U;

  template <class V>
  struct both {
    V lower;
    V upper;
  };

  template <class V>
  [[gnu::always_inline]] both<V> operator()(const both<V>& a, const both<V>& b) const {
    return {Op{}(a.lower, b.lower), Op{}(a.upper, b.upper)};
  }

  template <class Bits>
  [[gnu::always_inline]] static auto lift(const Bits& bits, const divisor& by) {
    return both<decltype(lift_upper(bits, by))>{lift_upper(bits << 16, by), lift_upper(bits & upper_half, by)};
  }

  template <class V>
  [[gnu::always_inline]] static auto lower(const both<V>& total, const divisor& by) {
    return lower_one(total.lower, by) | (lower_one(total.upper, by) << 16);
  }

private:
  template <class Bits>
  [[gnu::always_inline]] static auto lift_upper(const Bits& bits, [[maybe_unused]] const divisor& by) {
    if constexpr (std::same_as<Arithmetic, bfloat16_mean>) {
      return bits_as<float>(bits) * by.headroom;
    } else {
      return bits_as<float>(bits);
    }
  }

  /// A NaN that arithmetic on bfloat16 gives is quiet, and has no low bits that could round.
  template <class V>
  [[gnu::always_inline]] static auto lower_one(const V& total, [[maybe_unused]] const divisor& by) {
    if constexpr (std::same_as<Arithmetic, bfloat16_mean>) {
      return bfloat16_format::round(bits_as<std::uint32_t>(Arithmetic::to_mean(total, by)));
    } else {
      return bfloat16_format::round(bits_as<std::uint32_t>(total));
    }
  }
};

} // namespace allsync::detail
