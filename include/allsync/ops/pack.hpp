#pragma once

#include <allsync/ops/instruction_set.hpp>
#include <allsync/tensor/element.hpp>
#include <allsync/tensor/float16.hpp>
#include <allsync/tensor/host_device.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace allsync::detail {

/// `Lanes` values in one SIMD register. With the free functions below, which take a scalar too, arithmetic is written
/// once for packs, for a loop's scalar tail and for a GPU thread.
template <class T, std::size_t Lanes>
struct pack {
  // The vector stays inside a struct: passing a bare one depends on the instruction set, and compilers warn.
  typedef T vector __attribute__((vector_size(Lanes * sizeof(T)))); // NOLINT(modernize-use-using): GCC needs typedef
  using mask = pack<signed_integer<sizeof(T)>, Lanes>;

  vector lanes;

  pack() = default;
  [[gnu::always_inline]] explicit pack(const vector& values) : lanes(values) {}
  [[gnu::always_inline]] pack(T value) {
    if constexpr (sizeof(vector) == wide_register) {
      fill_wide(value);
    } else {
      lanes = value - vector{};
    }
  }

  // Outside a function of the wide instruction set, GCC builds the vector lane by lane, and inlining does not undo it.
  ALLSYNC_WIDE_TARGET void fill_wide(T value) { lanes = value - vector{}; }

  [[gnu::always_inline]] friend pack operator+(const pack& a, const pack& b) { return pack(a.lanes + b.lanes); }
  [[gnu::always_inline]] friend pack operator-(const pack& a, const pack& b) { return pack(a.lanes - b.lanes); }
  [[gnu::always_inline]] friend pack operator*(const pack& a, const pack& b) { return pack(a.lanes * b.lanes); }
  [[gnu::always_inline]] friend pack operator/(const pack& a, const pack& b) { return pack(a.lanes / b.lanes); }
  [[gnu::always_inline]] friend pack operator&(const pack& a, const pack& b) { return pack(a.lanes & b.lanes); }
  [[gnu::always_inline]] friend pack operator|(const pack& a, const pack& b) { return pack(a.lanes | b.lanes); }
  [[gnu::always_inline]] friend pack operator^(const pack& a, const pack& b) { return pack(a.lanes ^ b.lanes); }
  [[gnu::always_inline]] friend pack operator<<(const pack& a, int shift) { return pack(a.lanes << shift); }
  [[gnu::always_inline]] friend pack operator>>(const pack& a, int shift) { return pack(a.lanes >> shift); }
  [[gnu::always_inline]] friend mask operator<(const pack& a, const pack& b) {
    return mask(reinterpret_cast<typename mask::vector>(a.lanes < b.lanes));
  }
  [[gnu::always_inline]] friend mask operator>(const pack& a, const pack& b) { return b < a; }
};

/// Reads and writes a scalar or a pack at any address.
template <class Value>
struct unaligned {
  [[gnu::always_inline]] static Value load(const std::byte* from) {
    Value value;
    std::memcpy(static_cast<void*>(&value), from, sizeof value);
    return value;
  }
  [[gnu::always_inline]] static void store(std::byte* to, const Value& value) { std::memcpy(to, &value, sizeof value); }
};

// GCC would split a wide memcpy in two and pass it through the stack.
template <class T, std::size_t Lanes>
struct unaligned<pack<T, Lanes>> {
  // NOLINTNEXTLINE(modernize-use-using)
  typedef T vector __attribute__((vector_size(Lanes * sizeof(T)), aligned(1), may_alias));

  [[gnu::always_inline]] static pack<T, Lanes> load(const std::byte* from) {
    pack<T, Lanes> values;
    values.lanes = *reinterpret_cast<const vector*>(from);
    return values;
  }
  [[gnu::always_inline]] static void store(std::byte* to, const pack<T, Lanes>& values) {
    *reinterpret_cast<vector*>(to) = values.lanes;
  }
};

template <class T>
ALLSYNC_HOST_DEVICE T select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

template <class T, std::size_t Lanes>
[[gnu::always_inline]] inline pack<T, Lanes> select(const typename pack<T, Lanes>::mask& condition,
                                                    const pack<T, Lanes>& if_true, const pack<T, Lanes>& if_false) {
  return pack<T, Lanes>(condition.lanes ? if_true.lanes : if_false.lanes);
}

/// Each lane's value as a `To`.
template <class To, class From>
ALLSYNC_HOST_DEVICE To convert(From value) {
  return static_cast<To>(value);
}

template <class To, class From, std::size_t Lanes>
[[gnu::always_inline]] inline pack<To, Lanes> convert(const pack<From, Lanes>& values) {
  return pack<To, Lanes>(__builtin_convertvector(values.lanes, typename pack<To, Lanes>::vector));
}

/// Each lane's bits as a `To`.
template <class To, class From>
ALLSYNC_HOST_DEVICE To bits_as(From value) {
  return bit_cast<To>(value);
}

template <class To, class From, std::size_t Lanes>
[[gnu::always_inline]] inline pack<To, Lanes> bits_as(const pack<From, Lanes>& values) {
  return pack<To, Lanes>(reinterpret_cast<typename pack<To, Lanes>::vector>(values.lanes));
}

/// The magnitude bits of an infinity; a NaN's are greater. Tests on bits survive -ffast-math, where `x != x` does not.
template <real_element T>
inline constexpr auto infinity_bits =
    static_cast<signed_integer<sizeof(T)>>(std::is_same_v<T, float16>    ? 0x7c00
                                           : std::is_same_v<T, bfloat16> ? 0x7f80
                                           : std::is_same_v<T, float>    ? 0x7f800000
                                                                         : 0x7ff0000000000000);

ALLSYNC_HOST_DEVICE bool is_finite(double value) {
  return (bit_cast<std::int64_t>(value) & 0x7fffffffffffffff) < infinity_bits<double>;
}

inline bool is_nan(double value) { return (bit_cast<std::int64_t>(value) & INT64_MAX) > infinity_bits<double>; }

/// Finite and not negative.
inline bool is_amount(double value) { return is_finite(value) && value >= 0; }

template <class Floats>
ALLSYNC_HOST_DEVICE auto magnitude_bits(const Floats& values) {
  return bits_as<std::int32_t>(values) & 0x7fffffff;
}

} // namespace allsync::detail
