#pragma once

#include <allsync/tensor/dtype.hpp>
#include <allsync/tensor/float16.hpp>

#include <array>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace allsync {

namespace detail {

template <class... Types>
struct type_list {};

/// In the order of `dtype`.
using element_types =
    type_list<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t, std::uint32_t,
              std::uint64_t, float16, bfloat16, float, double, std::complex<float>, std::complex<double>>;

template <class T, class... Types>
constexpr std::size_t index_in(type_list<Types...> /*list*/) {
  std::size_t index = 0;
  static_cast<void>(((std::is_same_v<T, Types> || (++index, false)) || ...));
  return index;
}

template <class T, class... Types>
constexpr bool is_in(type_list<Types...> /*list*/) {
  return (std::is_same_v<T, Types> || ...);
}

template <std::size_t Bytes>
using signed_integer = std::conditional_t<
    Bytes == 1, std::int8_t,
    std::conditional_t<Bytes == 2, std::int16_t, std::conditional_t<Bytes == 4, std::int32_t, std::int64_t>>>;

template <std::size_t Bytes>
using unsigned_integer = std::make_unsigned_t<signed_integer<Bytes>>;

} // namespace detail

/// Names the built-in element type that has `T`'s representation. Specialise it for a 16-bit float of your own.
template <class T>
struct element_traits {
  using type = T;
};

template <std::integral T>
  requires(!std::same_as<T, bool> && sizeof(T) <= 8)
struct element_traits<T> {
  using type =
      std::conditional_t<std::is_signed_v<T>, detail::signed_integer<sizeof(T)>, detail::unsigned_integer<sizeof(T)>>;
};

template <>
struct element_traits<std::byte> {
  using type = std::uint8_t;
};

/// The built-in element type behind `T`, so that `long` and `long long` share their code and agree between ranks.
template <class T>
using canonical_t = typename element_traits<std::remove_const_t<T>>::type;

template <class T>
concept element = detail::is_in<canonical_t<T>>(detail::element_types{});

template <class T>
concept integer_element = std::integral<T> && !std::same_as<T, bool>;

template <class T>
concept half_element = std::same_as<T, float16> || std::same_as<T, bfloat16>;

template <class T>
concept real_element = std::floating_point<T> || half_element<T>;

template <class T>
concept complex_element = std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

template <element T>
inline constexpr dtype dtype_of = static_cast<dtype>(detail::index_in<canonical_t<T>>(detail::element_types{}));

namespace detail {

template <class... Types>
constexpr std::array<std::uint8_t, sizeof...(Types)> sizes_of(type_list<Types...> /*list*/) {
  return {sizeof(Types)...};
}
inline constexpr auto element_sizes = sizes_of(element_types{});

/// Calls `visitor(std::type_identity<T>{})` with the type that `type` stands for.
template <class Visitor>
void visit_dtype(dtype type, Visitor visitor) {
  [&]<class... Types>(type_list<Types...>) {
    static_cast<void>(((type == dtype_of<Types> && (visitor(std::type_identity<Types>{}), true)) || ...));
  }(element_types{});
}

} // namespace detail

constexpr std::size_t size_of(dtype type) { return detail::element_sizes[static_cast<std::size_t>(type)]; }

} // namespace allsync
