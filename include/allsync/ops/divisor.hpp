#pragma once

#include <allsync/ops/pack.hpp>

namespace allsync::detail {

/// The number of ranks, prepared for dividing by it.
struct divisor {
  int ranks;
  bool is_power_of_two;
  int exponent;   ///< Of the least power of two that is no smaller.
  float headroom; ///< One over that power.

  ALLSYNC_HOST_DEVICE explicit divisor(int count)
      : ranks(count), is_power_of_two((count & (count - 1)) == 0),
        exponent((bit_cast<int>(static_cast<float>(2 * count - 1)) >> 23) - 127),
        headroom(bit_cast<float>((127 - exponent) << 23)) {}

  /// Divides int32 by a power of two, rounding toward zero.
  template <class V>
  ALLSYNC_HOST_DEVICE V shift_down(const V& total) const {
    return (total + ((total >> 31) & (ranks - 1))) >> exponent;
  }

  /// Multiplying is faster, and gives the same bits for a power of two.
  template <class Real, class V>
  ALLSYNC_HOST_DEVICE V divide(const V& total) const {
    return is_power_of_two ? total * static_cast<Real>(headroom) : total / static_cast<Real>(ranks);
  }
};

} // namespace allsync::detail
