#pragma once

#include <allsync/ops/sweep.hpp>
#include <allsync/ops/weighted_sum.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

// Takes floats of any width to float64 and back.
namespace allsync::detail {

template <class From, class To>
struct recoding {
  static constexpr bool takes_packs = true;
  const std::byte* in;
  std::byte* out;

  template <std::size_t Lanes>
  [[gnu::always_inline]] void at(std::size_t index) const {
    store_real<To>({&out, 1}, index, load_real<From, Lanes>(in, index));
  }
};

/// Between float32 and a 16-bit float, whichever way `to_half` says.
inline void recode_halves(dtype half, bool to_half, const std::byte* in, std::byte* out, std::size_t count) {
  const auto run = [&](auto body) { sweep<float>(body, count); };
  if (half == dtype::float16) {
    to_half ? run(recoding<float, float16>{in, out}) : run(recoding<float16, float>{in, out});
  } else {
    to_half ? run(recoding<float, bfloat16>{in, out}) : run(recoding<bfloat16, float>{in, out});
  }
}

#ifdef __x86_64__
// GCC 12 would convert each half of the register apart.
ALLSYNC_WIDE_TARGET inline void wide_to_double(const pack<float, 4>& floats, pack<double, 4>& doubles) {
  asm("vcvtps2pd {%1, %0|%0, %1}" : "=x"(doubles.lanes) : "x"(floats.lanes));
}
#endif

template <class Values>
[[gnu::always_inline]] inline auto to_double(const Values& values) {
  decltype(convert<double>(values)) doubles{};
  if constexpr (requires { wide_to_double(values, doubles); }) {
    wide_to_double(values, doubles);
  } else {
    doubles = convert<double>(values);
  }
  return doubles;
}

template <class Real, bool IsFirst>
struct accumulating {
  static constexpr bool takes_packs = true;
  const std::byte* in;
  std::byte* totals;
  double weight;

  template <std::size_t Lanes>
  [[gnu::always_inline]] void at(std::size_t index) const {
    auto total = to_double(load_real<Real, Lanes>(in, index)) * weight;
    if constexpr (!IsFirst) {
      total = load_real<double, Lanes>(totals, index) + total;
    }
    store_real<double>({&totals, 1}, index, total);
  }
};

/// Adds `weight` times each float to `totals`, or starts them with it. A 16-bit type needs `count` floats of `scratch`.
inline void accumulate_reals(dtype type, const std::byte* in, double weight, bool is_first, std::byte* totals,
                             std::byte* scratch, std::size_t count) {
  if (is_half(type)) {
    recode_halves(type, false, in, scratch, count);
    in = scratch;
  }
  const auto run = [&](auto body) { sweep<double>(body, count); };
  if (type != dtype::float64) {
    is_first ? run(accumulating<float, true>{in, totals, weight}) : run(accumulating<float, false>{in, totals, weight});
  } else {
    is_first ? run(accumulating<double, true>{in, totals, weight})
             : run(accumulating<double, false>{in, totals, weight});
  }
}

/// `GoesOn` is for a float32 that will be rounded to 16 bits. It then keeps 14 digits, the last of which tells whether
/// any were cut, so that the two roundings give what one would.
template <class Real, bool GoesOn>
struct dividing {
  static constexpr bool takes_packs = true;
  const std::byte* totals;
  std::byte* out;
  double divisor;

  template <std::size_t Lanes>
  [[gnu::always_inline]] void at(std::size_t index) const {
    auto quotient = load_real<double, Lanes>(totals, index) / divisor;
    if constexpr (GoesOn) {
      constexpr std::uint64_t cut = (std::uint64_t{1} << 39) - 1;
      const auto bits = bits_as<std::uint64_t>(quotient);
      quotient = bits_as<double>((bits | ((bits & cut) + cut)) & ~cut);
    }
    store_real<Real>({&out, 1}, index, convert<Real>(quotient));
  }
};

/// Writes each total over `divisor` as a `type`, rounded once. A 16-bit type needs `count` floats of `scratch`.
inline void divide_reals(const std::byte* totals, double divisor, dtype type, std::byte* out, std::byte* scratch,
                         std::size_t count) {
  const auto run = [&](auto body) { sweep<double>(body, count); };
  if (is_half(type)) {
    run(dividing<float, true>{totals, scratch, divisor});
    recode_halves(type, true, scratch, out, count);
  } else if (type == dtype::float32) {
    run(dividing<float, false>{totals, out, divisor});
  } else {
    run(dividing<double, false>{totals, out, divisor});
  }
}

/// Whether any of `count` floats is an infinity or a NaN. It tests eight bytes at a time.
inline bool has_nonfinite(dtype type, const std::byte* values, std::size_t count) {
  std::uint64_t exponents = 0;
  visit_real(type, [&]<class T>(std::type_identity<T>) {
    for (std::size_t shift = 0; shift < 64; shift += 8 * sizeof(T)) {
      exponents |= static_cast<std::uint64_t>(infinity_bits<T>) << shift;
    }
  });
  const std::uint64_t lowest = exponents & ~(exponents << 1);
  const std::uint64_t signs = exponents + lowest; // a full exponent carries into its sign
  const std::size_t bytes = count * size_of(type);
  std::uint64_t carries = 0;
  std::size_t at = 0;
  for (; at + 8 <= bytes; at += 8) {
    carries |= (unaligned<std::uint64_t>::load(values + at) & exponents) + lowest;
  }
  std::uint64_t tail = 0;
  if (at < bytes) {
    std::memcpy(&tail, values + at, bytes - at);
  }
  return ((carries | ((tail & exponents) + lowest)) & signs) != 0;
}

} // namespace allsync::detail
