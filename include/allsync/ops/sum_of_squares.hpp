#pragma once

#include <allsync/ops/weighted_sum.hpp>

#include <cstddef>

namespace allsync::detail {

/// Keeps eight sums apart, so that additions overlap, in an order that is the same for every instruction set.
template <class T, std::size_t Register>
[[gnu::always_inline]] inline double add_squares(const std::byte* values, std::size_t count) {
  double total = 0;
  std::size_t index = 0;
#ifndef __CUDA_ARCH__ // see fold_all
  constexpr std::size_t chains = 8;
  constexpr std::size_t lanes = Register / sizeof(double);
  constexpr std::size_t loaded = Register / sizeof(real_t<T>);
  pack<double, lanes> sums[chains / lanes]{}; // compilers keep this form in registers
  const std::size_t fetched = length_to_fetch(count * sizeof(T));
  for (; index + chains <= count; index += chains) {
    fetch_ahead(values, index * sizeof(T), fetched);
    ALLSYNC_UNROLL
    for (std::size_t first = 0; first < chains; first += lanes) {
      const auto reals = load_real<T, loaded>(values, index + first / loaded * loaded);
      const auto part = convert<double>(unaligned<pack<real_t<T>, lanes>>::load(
          reinterpret_cast<const std::byte*>(&reals) + first % loaded * sizeof(real_t<T>)));
      sums[first / lanes] = sums[first / lanes] + part * part;
    }
  }
  ALLSYNC_UNROLL
  for (std::size_t chain = 0; chain < chains; ++chain) {
    total += sums[chain / lanes].lanes[chain % lanes];
  }
#endif
  for (; index < count; ++index) {
    const double value = load_real<T, 1>(values, index);
    total += value * value;
  }
  return total;
}

template <class T>
ALLSYNC_WIDE_TARGET double add_squares_wide(const std::byte* values, std::size_t count) {
  return add_squares<T, wide_register>(values, count);
}

/// In float64.
template <real_element T>
double sum_of_squares(const std::byte* values, std::size_t count) {
  return has_wide_registers() ? add_squares_wide<T>(values, count) : add_squares<T, narrow_register>(values, count);
}

} // namespace allsync::detail
