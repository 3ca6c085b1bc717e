#pragma once

#include <allsync/train/optim/rule.hpp>

#include <array>
#include <cstdint>

namespace allsync {

/// torch.optim.SGD.
struct sgd {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;

  static constexpr std::string_view name = "sgd";
  static constexpr int max_states = 1;
  int states() const { return momentum != 0 ? 1 : 0; }

  std::array<option, 5> options() const {
    return {{{"lr", lr},
             {"momentum", momentum},
             {"dampening", dampening},
             {"weight_decay", weight_decay},
             {"nesterov", nesterov ? 1.0 : 0.0}}};
  }
  const char* flaw() const {
    return nesterov && (momentum == 0 || dampening != 0) ? "nesterov needs momentum and no dampening" : nullptr;
  }

  template <class Real>
  struct update : detail::on_packs {
    Real lr;
    Real momentum;
    Real intake;
    Real decay;
    bool nesterov;

    template <class V>
    ALLSYNC_HOST_DEVICE void operator()(V& weight, const V& gradient, V* state) const {
      V direction = gradient + weight * decay;
      if (momentum != 0) {
        state[0] = state[0] * momentum + direction * intake;
        direction = nesterov ? direction + state[0] * momentum : state[0];
      }
      weight = weight - direction * lr;
    }
  };

  template <class Real>
  ALLSYNC_HOST_DEVICE update<Real> at_step(std::int64_t step) const {
    return {{}, Real(lr), Real(momentum), Real(step == 1 ? 1 : 1 - dampening), Real(weight_decay), nesterov};
  }
};

} // namespace allsync
