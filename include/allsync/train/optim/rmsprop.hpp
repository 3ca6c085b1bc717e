#pragma once

#include <allsync/train/optim/rule.hpp>

#include <array>
#include <cstdint>

namespace allsync {

/// torch.optim.RMSprop.
struct rmsprop {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;

  static constexpr std::string_view name = "rmsprop";
  static constexpr int max_states = 3;
  int states() const { return centered ? 3 : momentum != 0 ? 2 : 1; }

  std::array<option, 6> options() const {
    return {{{"lr", lr},
             {"alpha", alpha},
             {"eps", eps},
             {"weight_decay", weight_decay},
             {"momentum", momentum},
             {"centered", centered ? 1.0 : 0.0}}};
  }
  const char* flaw() const { return alpha > 1 ? "alpha must be at most 1" : nullptr; }

  template <class Real>
  struct update : detail::on_packs {
    Real lr;
    Real alpha;
    Real intake;
    Real eps;
    Real decay;
    Real momentum;
    bool centered;

    template <class V>
    ALLSYNC_HOST_DEVICE void operator()(V& weight, const V& gradient, V* state) const {
      V& mean_square = state[0];
      V& velocity = state[1];
      V& average = state[2];
      const V slope = gradient + weight * decay;
      mean_square = mean_square * alpha + slope * slope * intake;
      V variance = mean_square;
      if (centered) {
        average = average + (slope - average) * intake;
        variance = variance - average * average;
      }
      V direction = slope / (detail::square_root(variance) + eps);
      if (momentum != 0) {
        direction = velocity = velocity * momentum + direction;
      }
      weight = weight - direction * lr;
    }
  };

  template <class Real>
  ALLSYNC_HOST_DEVICE update<Real> at_step(std::int64_t /*step*/) const {
    return {{}, Real(lr), Real(alpha), Real(1 - alpha), Real(eps), Real(weight_decay), Real(momentum), centered};
  }
};

} // namespace allsync
