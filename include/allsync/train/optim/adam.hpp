#pragma once

#include <allsync/train/optim/rule.hpp>

#include <array>
#include <cstdint>

namespace allsync {

/// Adam adds the decay to the gradient; AdamW takes it straight from the weight.
template <bool IsDecoupled>
struct basic_adam {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = IsDecoupled ? 1e-2 : 0;

  static constexpr std::string_view name = IsDecoupled ? "adamw" : "adam";
  static constexpr int max_states = 2;

  std::array<option, 5> options() const {
    return {{{"lr", lr}, {"beta1", beta1}, {"beta2", beta2}, {"eps", eps}, {"weight_decay", weight_decay}}};
  }
  const char* flaw() const { return beta1 >= 1 || beta2 >= 1 ? "beta1 and beta2 must be below 1" : nullptr; }

  template <class Real>
  struct update : detail::on_packs {
    Real decay; ///< For AdamW, what is left of the weight.
    Real intake1;
    Real beta2;
    Real intake2;
    Real eps;
    Real step_size;
    Real root_correction;

    template <class V>
    ALLSYNC_HOST_DEVICE void operator()(V& weight, const V& gradient, V* state) const {
      V& average = state[0];
      V& mean_square = state[1];
      const V slope = IsDecoupled ? gradient : gradient + weight * decay;
      average = average + (slope - average) * intake1;
      mean_square = mean_square * beta2 + slope * slope * intake2;
      weight = (IsDecoupled ? weight * decay : weight) -
               average * step_size / (detail::square_root(mean_square) * root_correction + eps);
    }
  };

  template <class Real>
  ALLSYNC_HOST_DEVICE update<Real> at_step(std::int64_t step) const {
    const auto steps = static_cast<double>(step);
    return {{},
            Real(IsDecoupled ? 1 - lr * weight_decay : weight_decay),
            Real(1 - beta1),
            Real(beta2),
            Real(1 - beta2),
            Real(eps),
            Real(lr / (1 - pow(beta1, steps))),
            Real(1 / sqrt(1 - pow(beta2, steps)))};
  }
};

/// torch.optim.Adam and torch.optim.AdamW.
using adam = basic_adam<false>;
using adamw = basic_adam<true>;

} // namespace allsync
