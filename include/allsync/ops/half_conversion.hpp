#pragma once

#include <allsync/ops/instruction_set.hpp>
#include <allsync/ops/pack.hpp>
#include <allsync/tensor/float16.hpp>

#include <cstddef>
#include <cstdint>

// Conversions between float32 and the bits of 16-bit floats, for scalars and packs.
namespace allsync::detail {

#ifdef __x86_64__
// Assembly, since <immintrin.h> would add half a second to every user's build.
ALLSYNC_WIDE_TARGET inline void f16c_widen(const pack<std::uint16_t, 8>& halves, pack<float, 8>& floats) {
  asm("vcvtph2ps {%1, %0|%0, %1}" : "=x"(floats.lanes) : "x"(halves.lanes));
}
ALLSYNC_WIDE_TARGET inline void f16c_narrow(const pack<float, 8>& floats, pack<std::uint16_t, 8>& halves) {
  asm("vcvtps2ph {$0, %1, %0|%0, %1, 0}" : "=x"(halves.lanes) : "x"(floats.lanes));
}
#endif

template <half_element Half>
ALLSYNC_HOST_DEVICE float widen(std::uint16_t bits) {
  return Half::format::widen(bits);
}

template <half_element Half>
ALLSYNC_HOST_DEVICE std::uint16_t narrow(float value) {
  return Half::format::narrow(value);
}

template <half_element Half, std::size_t Lanes>
[[gnu::always_inline]] inline pack<float, Lanes> widen(const pack<std::uint16_t, Lanes>& halves) {
  pack<float, Lanes> floats{};
  if constexpr (std::same_as<Half, bfloat16>) {
    floats = bits_as<float>(convert<std::uint32_t>(halves) << 16);
  } else if constexpr (requires { f16c_widen(halves, floats); }) {
    f16c_widen(halves, floats);
  } else {
    for (std::size_t lane = 0; lane < Lanes; ++lane) {
      floats.lanes[lane] = widen<Half>(halves.lanes[lane]);
    }
  }
  return floats;
}

template <half_element Half, std::size_t Lanes>
[[gnu::always_inline]] inline pack<std::uint16_t, Lanes> narrow(const pack<float, Lanes>& floats) {
  pack<std::uint16_t, Lanes> halves{};
  if constexpr (std::same_as<Half, bfloat16>) {
    const auto bits = bits_as<std::uint32_t>(floats);
    halves = convert<std::uint16_t>(select(magnitude_bits(floats) > infinity_bits<float>,
                                           bfloat16_format::quieten(bits), bfloat16_format::round(bits)));
  } else if constexpr (requires { f16c_narrow(floats, halves); }) {
    f16c_narrow(floats, halves);
  } else {
    for (std::size_t lane = 0; lane < Lanes; ++lane) {
      halves.lanes[lane] = narrow<Half>(floats.lanes[lane]);
    }
  }
  return halves;
}

} // namespace allsync::detail
