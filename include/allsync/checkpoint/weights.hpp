#pragma once

#include <allsync/ops/pack.hpp>
#include <allsync/tensor/error.hpp>
#include <allsync/tensor/text.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <vector>

namespace allsync::detail {

/// The inputs' weights in a mean, for floats and for integers.
struct mean_weights {
  std::vector<double> reals; ///< Scaled by a power of two, so that the greatest is from 1 to 2.
  double real_total = 0;
  /// In the proportions of the decimals that the user wrote, so that 0.1 and 0.9 are exactly 1 to 9.
  std::vector<std::int64_t> wholes;
  std::int64_t whole_total = 0;

  /// Without any `given`, all are equal.
  mean_weights(std::span<const double> given, std::size_t inputs) : reals(given.begin(), given.end()) {
    if (given.empty()) {
      reals.assign(inputs, 1);
    }
    if (reals.size() != inputs) {
      throw error(text({"allsync: there are ", given.size(), " weights for ", inputs, " checkpoints"}));
    }
    const double greatest = *std::max_element(reals.begin(), reals.end());
    if (!std::all_of(reals.begin(), reals.end(), is_amount) || greatest == 0) {
      throw error("allsync: weights must be finite and not negative, and at least one must be positive");
    }
    find_wholes(decimal(greatest).exponent);
    for (double& weight : reals) {
      real_total += weight = std::ldexp(weight, -std::ilogb(greatest));
    }
  }

private:
  /// The shortest decimal that gives a double, as 17 digits and the power of ten of the first.
  struct decimal {
    std::int64_t digits;
    int exponent;

    explicit decimal(double value) {
      std::array<char, 32> buffer{};
      std::to_chars(buffer.data(), &buffer.back(), std::abs(value), std::chars_format::scientific);
      std::string written = buffer.data();
      std::erase(written, '.');
      exponent = std::stoi(written.substr(written.find('e') + 1));
      written.resize(written.find('e'));
      written.resize(17, '0');
      digits = std::stoll(written);
    }
  };

  /// Keeps all the digits that leave the total below 2^63, so that no sum of products passes 128 bits.
  void find_wholes(int top_exponent) {
    for (int dropped = 0; whole_total == 0; ++dropped) {
      __int128_t total = 0;
      wholes.clear();
      for (const double weight : reals) {
        const decimal parts(weight);
        std::int64_t whole = parts.digits * 10;
        for (int shift = top_exponent - parts.exponent + dropped; shift > 0 && whole > 0; --shift) {
          whole /= 10;
        }
        total += wholes.emplace_back(whole);
      }
      whole_total = total <= INT64_MAX ? static_cast<std::int64_t>(total) : 0;
    }
    const std::int64_t common = std::accumulate(wholes.begin(), wholes.end(), whole_total,
                                                [](std::int64_t a, std::int64_t b) { return std::gcd(a, b); });
    for (std::int64_t& whole : wholes) {
      whole /= common;
    }
    whole_total /= common;
  }
};

} // namespace allsync::detail
