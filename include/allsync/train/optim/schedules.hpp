#pragma once

#include <allsync/tensor/error.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

// Learning rates as functions of the step: `opt.rule().lr = schedule(opt.steps());`.
namespace allsync {
namespace detail {

inline double positive(std::int64_t count, const char* complaint) {
  return count > 0 ? static_cast<double>(count) : throw error(complaint);
}

} // namespace detail

/// `lr`, multiplied by `gamma` after every `every` steps.
struct step_schedule {
  double lr;
  std::int64_t every;
  double gamma = 0.1;

  double operator()(std::int64_t steps_done) const {
    return lr * std::pow(gamma, std::floor(static_cast<double>(steps_done) /
                                           detail::positive(every, "allsync: step_schedule needs a positive `every`")));
  }
};

/// Half a cosine from `lr` down to `final_lr` over `steps`, where it stays.
struct cosine_schedule {
  double lr;
  std::int64_t steps;
  double final_lr = 0;

  double operator()(std::int64_t steps_done) const {
    const double progress =
        static_cast<double>(steps_done) / detail::positive(steps, "allsync: cosine_schedule needs positive `steps`");
    return final_lr + (lr - final_lr) * (1 + std::cos(std::numbers::pi * std::min(progress, 1.0))) / 2;
  }
};

/// The Transformer's warm-up: scale * width^-0.5 * min(s^-0.5, s * warmup^-1.5). The formula counts from 1, and step 0
/// is taken as 1.
struct transformer_schedule {
  std::int64_t width;
  std::int64_t warmup;
  double scale = 1;

  double operator()(std::int64_t step) const {
    constexpr const char* complaint = "allsync: transformer_schedule needs a positive `width` and `warmup`";
    const auto s = static_cast<double>(std::max<std::int64_t>(step, 1));
    return scale / std::sqrt(detail::positive(width, complaint)) *
           std::min(1 / std::sqrt(s), s * std::pow(detail::positive(warmup, complaint), -1.5));
  }
};

} // namespace allsync
