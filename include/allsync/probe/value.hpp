#pragma once

#include <allsync/tensor/element.hpp>

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

namespace allsync {

/// A number or a string. An integer is unsigned only if it is too large to be signed.
using probe_value = std::variant<std::int64_t, std::uint64_t, double, std::string>;

/// How often each value was seen.
using probe_counts = std::map<probe_value, std::uint64_t>;

template <class T>
concept probe_number = std::integral<T> || real_element<canonical_t<T>>;

template <class T>
concept probe_string = std::convertible_to<const T&, std::string_view>;

template <class T>
concept probe_scalar = probe_number<T> || probe_string<T>;

namespace detail {

template <probe_scalar T>
probe_value value_from(const T& value) {
  if constexpr (probe_string<T>) {
    return std::string(std::string_view(value));
  } else if constexpr (half_element<canonical_t<T>>) {
    return double{static_cast<float>(bit_cast<canonical_t<T>>(value))};
  } else if constexpr (std::floating_point<T>) {
    return static_cast<double>(value);
  } else if (const auto whole = static_cast<std::int64_t>(value);
             std::is_signed_v<T> || whole >= 0) { // NOLINT(bugprone-signed-char-misuse)
    return whole;
  } else {
    return static_cast<std::uint64_t>(value);
  }
}

} // namespace detail
} // namespace allsync
