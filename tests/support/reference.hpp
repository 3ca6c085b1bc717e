#pragma once

// A plain serial statement of the rules for results. It shares no arithmetic with the library.

#include <allsync/allsync.hpp>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <random>
#include <span>
#include <string_view>

namespace test {

template <std::integral T>
T reference(std::string_view op, std::span<const T> inputs) {
  __int128_t exact = 0;
  std::uint64_t product = 1;
  std::uint64_t all = ~std::uint64_t{0};
  std::uint64_t any = 0;
  std::uint64_t odd = 0;
  std::size_t truths = 0;
  for (const T input : inputs) {
    exact += input;
    product *= static_cast<std::uint64_t>(input);
    all &= static_cast<std::uint64_t>(input);
    any |= static_cast<std::uint64_t>(input);
    odd ^= static_cast<std::uint64_t>(input);
    truths += input != 0 ? 1 : 0;
  }
  const std::initializer_list<std::pair<std::string_view, __int128_t>> results{
      {"sum", exact},
      {"mean", exact / static_cast<int>(inputs.size())},
      {"prod", product},
      {"min", *std::min_element(inputs.begin(), inputs.end())},
      {"max", *std::max_element(inputs.begin(), inputs.end())},
      {"bit_and", all},
      {"bit_or", any},
      {"bit_xor", odd},
      {"logical_and", truths == inputs.size()},
      {"logical_or", truths > 0},
      {"logical_xor", truths % 2}};
  return static_cast<T>(
      std::find_if(results.begin(), results.end(), [&](const auto& r) { return r.first == op; })->second);
}

template <class T>
  requires(!std::integral<T>)
T reference(std::string_view op, std::span<const T> inputs) {
  using wide = std::conditional_t<allsync::half_element<T>, float, T>;
  auto total = static_cast<wide>(inputs[0]);
  for (const T& input : inputs.subspan(1)) {
    const auto next = static_cast<wide>(input);
    if (op == "sum" || op == "mean") {
      total += next;
    } else if (op == "prod") {
      total *= next;
    } else if constexpr (!allsync::complex_element<T>) {
      total = op == "min" ? std::min(total, next) : std::max(total, next);
    }
  }
  if (op == "mean") {
    total /= static_cast<decltype(std::abs(total))>(inputs.size());
  }
  return static_cast<T>(total);
}

/// Integers over their whole range, with zeros. Floats are either arbitrary, so that the order of additions shows, or
/// small integers, whose sums and products are exact in any order.
template <class T>
T random_element(std::mt19937_64& random, bool is_order_free) {
  const auto real = [&] {
    const auto small = static_cast<int>(random() % 8) - 4;
    return is_order_free ? static_cast<float>(small >= 0 ? small + 1 : small)
                         : (static_cast<float>(random() % 400000) - 200000.5F) / 77777.0F;
  };
  if constexpr (std::same_as<T, bool>) {
    return random() % 2 == 0;
  } else if constexpr (std::integral<T>) {
    return random() % 5 == 0 ? T{} : static_cast<T>(random());
  } else if constexpr (allsync::complex_element<T>) {
    return T{real(), real()};
  } else {
    return static_cast<T>(real());
  }
}

} // namespace test
