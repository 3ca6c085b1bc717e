#pragma once

#include <allsync/ops/instruction_set.hpp>
#include <allsync/ops/pack.hpp>
#include <allsync/tensor/host_device.hpp>

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace allsync {

/// One of a rule's settings, for comparing them between ranks. It must be finite and not negative.
struct option {
  std::string_view name;
  double value;
};

/// How a gradient changes a weight. A rule is a small struct of options with:
///
/// - `name`, `lr`, and `options()`, a range of `option`s;
/// - `max_states`, how many numbers it keeps for each weight, at most 4. They start at zero;
/// - `template <class Real> ALLSYNC_HOST_DEVICE void operator()(Real& weight, Real gradient, Real* state, int64 step)`,
///   where `step` counts that parameter's updates from 1.
///
/// In place of the last it may have `at_step<Real>(step)`, which does the work that is the same for all weights and
/// returns a function of the other three arguments. Optional too are `weight_decay`, `states()` where its options let
/// it keep fewer, and `flaw()`, which returns why the options are wrong, or null.
template <class Rule>
concept update_rule = std::is_trivially_copyable_v<Rule> && Rule::max_states <= 4 && requires(Rule rule) {
  std::string_view(Rule::name);
  rule.lr *= 1.0;
  { *rule.options().begin() } -> std::convertible_to<option>;
};

namespace detail {

template <class Rule>
struct rule_at_step {
  Rule rule;
  std::int64_t step;

  template <class Real>
  ALLSYNC_HOST_DEVICE void operator()(Real& weight, const Real& gradient, Real* state) const {
    rule(weight, gradient, state, step);
  }
};

template <class Real, class Rule>
ALLSYNC_HOST_DEVICE auto update_of(const Rule& rule, std::int64_t step) {
  if constexpr (requires { rule.template at_step<Real>(step); }) {
    return rule.template at_step<Real>(step);
  } else {
    return rule_at_step<Rule>{rule, step};
  }
}

template <class Rule, class Real>
using update_t = decltype(update_of<Real>(std::declval<Rule>(), 1));

/// Our own updates also take SIMD packs.
struct on_packs {};

template <class Rule>
int states_of(const Rule& rule) {
  if constexpr (requires { rule.states(); }) {
    return rule.states();
  } else {
    return Rule::max_states;
  }
}

ALLSYNC_HOST_DEVICE float square_root(float value) { return sqrtf(value); }
ALLSYNC_HOST_DEVICE double square_root(double value) { return sqrt(value); }

#ifdef __x86_64__
// Compilers keep sqrt scalar, since it may set errno.
ALLSYNC_WIDE_TARGET inline void wide_square_root(pack<float, 8>& values) { asm("vsqrtps %0, %0" : "+x"(values.lanes)); }
ALLSYNC_WIDE_TARGET inline void wide_square_root(pack<double, 4>& values) {
  asm("vsqrtpd %0, %0" : "+x"(values.lanes));
}
#endif

template <class Real, std::size_t Lanes>
[[gnu::always_inline]] inline pack<Real, Lanes> square_root(const pack<Real, Lanes>& squares) {
  pack<Real, Lanes> values = squares;
  if constexpr (requires { wide_square_root(values); }) {
    wide_square_root(values);
  } else {
    for (std::size_t lane = 0; lane < Lanes; ++lane) {
      values.lanes[lane] = square_root(Real(values.lanes[lane]));
    }
  }
  return values;
}

} // namespace detail
} // namespace allsync
