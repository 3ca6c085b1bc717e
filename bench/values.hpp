#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

// Inputs whose right results are known, so that what is timed can be checked.
namespace bench {

inline float base_value(std::size_t index) { return static_cast<float>(static_cast<int>(index & 255) - 100); }

/// Rank r holds (r + 1) times the base values.
inline void fill(std::span<float> values, int rank) {
  constexpr std::size_t period = 256;
  for (std::size_t i = 0; i < values.size() && i < period; ++i) {
    values[i] = base_value(i) * static_cast<float>(rank + 1);
  }
  for (std::size_t first = period; first < values.size(); first += period) {
    std::copy_n(values.begin(), std::min(period, values.size() - first),
                values.begin() + static_cast<std::ptrdiff_t>(first));
  }
}

inline bool holds_multiple(std::span<const float> values, double factor, double tolerance = 1e-5) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!(std::abs(values[i] - base_value(i) * factor) <= std::abs(base_value(i) * factor) * tolerance)) {
      return false;
    }
  }
  return true;
}

/// AdamW with its defaults moves a weight that starts at 0 by about -lr a step, along the sign of a steady gradient.
inline bool holds_adamw_steps(std::span<const float> weights, int steps) {
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const double expected = base_value(i) == 0 ? 0 : std::copysign(1e-3 * steps, -base_value(i));
    if (!(std::abs(weights[i] - expected) <= 1e-6 * steps)) {
      return false;
    }
  }
  return true;
}

} // namespace bench
