#pragma once

#include <allsync/tensor/dtype.hpp> // first, or GCC's -Wshadow takes its enumerators to hide the types below
#include <allsync/tensor/host_device.hpp>

#include <cstdint>

namespace allsync {
namespace detail {

template <class To, class From>
ALLSYNC_HOST_DEVICE To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from); // std::bit_cast is not callable on the device
}

/// IEEE binary16. The conversions give the bits of x86's F16C instructions, NaNs included.
struct binary16_format {
  ALLSYNC_HOST_DEVICE static float widen(std::uint16_t half) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
#else
    const std::uint32_t sign = (half & 0x8000U) << 16;
    const std::uint32_t magnitude = half & 0x7fffU;
    if (magnitude >= 0x7c00U) {
      const std::uint32_t quiet = magnitude > 0x7c00U ? 0x400000U : 0U;
      return bit_cast<float>(sign | 0x7f800000U | quiet | (magnitude << 13));
    }
    if (magnitude < 0x400U) {
      return bit_cast<float>(sign | bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
    }
    return bit_cast<float>(sign | ((magnitude << 13) + exponent_gap));
#endif
  }

  ALLSYNC_HOST_DEVICE static std::uint16_t narrow(float value) {
#ifdef __CUDA_ARCH__
    std::uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
#else
    const auto bits = bit_cast<std::uint32_t>(value);
    return static_cast<std::uint16_t>(((bits >> 16) & 0x8000U) | narrow_magnitude(bits & 0x7fffffffU));
#endif
  }

private:
  static constexpr std::uint32_t exponent_gap = (127U - 15U) << 23;

  static std::uint32_t shift_to_nearest_even(std::uint32_t bits, std::uint32_t shift) {
    return (bits + (1U << (shift - 1)) - 1U + ((bits >> shift) & 1U)) >> shift;
  }

  static std::uint32_t narrow_magnitude(std::uint32_t bits) {
    const std::uint32_t exponent = bits >> 23;
    if (bits > 0x7f800000U) {
      return 0x7e00U | ((bits >> 13) & 0x3ffU);
    }
    if (exponent >= 127 + 16) {
      return 0x7c00U;
    }
    if (exponent >= 127 - 14) {
      return shift_to_nearest_even(bits - exponent_gap, 13);
    }
    return exponent < 127 - 25 ? 0U : shift_to_nearest_even((bits & 0x7fffffU) | 0x800000U, 126 - exponent);
  }
};

/// The upper half of a float32.
struct bfloat16_format {
  ALLSYNC_HOST_DEVICE static float widen(std::uint16_t half) { return bit_cast<float>(std::uint32_t{half} << 16); }

  ALLSYNC_HOST_DEVICE static std::uint16_t narrow(float value) {
    const auto bits = bit_cast<std::uint32_t>(value);
    return static_cast<std::uint16_t>((bits & 0x7fffffffU) > 0x7f800000U ? quieten(bits) : round(bits));
  }

  // These take one float32's bits or a SIMD pack of them.
  template <class Bits>
  ALLSYNC_HOST_DEVICE static Bits round(const Bits& bits) {
    return (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
  }
  template <class Bits>
  ALLSYNC_HOST_DEVICE static Bits quieten(const Bits& bits) {
    return (bits >> 16) | 0x40U;
  }
};

} // namespace detail

/// A 16-bit float, for storage. It converts to and from `float` with a cast, rounding to nearest even.
template <class Format>
struct basic_float16 {
  using format = Format;

  std::uint16_t bits;

  basic_float16() = default;
  ALLSYNC_HOST_DEVICE explicit basic_float16(float value) : bits(Format::narrow(value)) {}
  ALLSYNC_HOST_DEVICE explicit operator float() const { return Format::widen(bits); }

  ALLSYNC_HOST_DEVICE static basic_float16 from_bits(std::uint16_t bits) {
    return detail::bit_cast<basic_float16>(bits);
  }
  ALLSYNC_HOST_DEVICE friend bool operator==(basic_float16 a, basic_float16 b) {
    return static_cast<float>(a) == static_cast<float>(b);
  }
};

using float16 = basic_float16<detail::binary16_format>;
using bfloat16 = basic_float16<detail::bfloat16_format>;

} // namespace allsync
