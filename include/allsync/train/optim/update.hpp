#pragma once

#include <allsync/ops/weighted_sum.hpp>
#include <allsync/train/optim/rule.hpp>
#include <allsync/train/optim/settings.hpp>
#include <allsync/train/optim/shard_map.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

// The arithmetic of a step, which host and device share.
namespace allsync::detail {

/// What the host knows about a parameter in one step.
struct parameter_status {
  std::uint16_t group;
  bool is_present;
  bool is_unweighted; ///< Its gradient is read where it lies, and still lacks this rank's weight.
};

struct step_report {
  double norm;
  bool was_skipped;
};

/// How one parameter changes in one step.
template <class Rule>
struct parameter_plan {
  bool is_active;
  int states;
  std::size_t twin; ///< A parameter whose plan is the same, and which has it in full; on a GPU, this one.
  double factor;    ///< For the gradient: scaling, and clipping by norm.
  update_t<Rule, float> in_float;
  update_t<Rule, double> in_double;

  template <class Real>
  ALLSYNC_HOST_DEVICE const auto& update() const {
    if constexpr (std::is_same_v<Real, float>) {
      return in_float;
    } else {
      return in_double;
    }
  }
};

template <class Rule>
struct group_rule {
  Rule rule;
  int states;
};

/// Decides each parameter's update where the norms are, so that on a GPU the host need not wait for them.
template <class Rule>
struct plan_parameter {
  const parameter_status* statuses;
  const group_rule<Rule>* rules;
  const double* squares; ///< Of each parameter's gradient before scaling, and then of all; null if not measured.
  std::int64_t* steps;
  parameter_plan<Rule>* plans;
  step_report* report;
  std::size_t count;
  double scale;
  double own_weight;
  clipping clip;
  bool skips_nonfinite;
  /// Where the indices come in order: for each group, the last parameter with a plan in full, or else `count`.
  std::size_t* latest = nullptr;

  ALLSYNC_HOST_DEVICE double shrinking(double norm) const {
    const double ratio = clip.limit / (norm + 1e-6); // as PyTorch has it
    return ratio > 1 ? 1 : ratio;
  }

  /// Index `count` writes the report.
  ALLSYNC_HOST_DEVICE void operator()(std::size_t index) const {
    const double norm = squares != nullptr ? sqrt(squares[count]) * scale : 0;
    const bool skips = skips_nonfinite && !is_finite(norm);
    if (index == count) {
      *report = {norm, skips};
      return;
    }
    const parameter_status status = statuses[index];
    plans[index].is_active = status.is_present && !skips;
    if (plans[index].is_active) {
      const double clipped = clip.by == clipping::measure::global_norm   ? shrinking(norm)
                             : clip.by == clipping::measure::tensor_norm ? shrinking(sqrt(squares[index]) * scale)
                                                                         : 1;
      plan(index, status.group, scale * clipped * (status.is_unweighted ? own_weight : 1));
    }
  }

  ALLSYNC_HOST_DEVICE void plan(std::size_t index, std::size_t group, double factor) const {
    const std::int64_t step = ++steps[index];
    const std::size_t earlier = latest != nullptr ? latest[group] : count;
    if (earlier != count && steps[earlier] == step &&
        bit_cast<std::uint64_t>(plans[earlier].factor) == bit_cast<std::uint64_t>(factor)) {
      plans[index].twin = earlier;
      return;
    }
    const group_rule<Rule>& own = rules[group];
    plans[index] = {
        true, own.states, index, factor, update_of<float>(own.rule, step), update_of<double>(own.rule, step)};
    if (latest != nullptr) {
      latest[group] = index;
    }
  }
};

/// Updates weights, stored as `Weight`, and returns them as reals. `V` is one real or a pack of them.
///
/// A 16-bit weight has a float32 master, which holds the changes that are too small to show. The master counts only
/// while it still rounds to the weight, so weights that the user loads or changes between steps take effect.
template <class Weight, class Update, class V, class Real>
ALLSYNC_HOST_DEVICE V updated(const Update& update, const V& weight, const V& master, const V& gradient, V* state,
                              Real factor, Real value_limit) {
  V result = weight;
  if constexpr (half_element<Weight>) {
    const V rounded = widen<Weight>(narrow<Weight>(master));
    result = select((bits_as<std::uint32_t>(rounded) ^ bits_as<std::uint32_t>(weight)) > 0U, weight, master);
  }
  V slope = gradient * factor;
  if (value_limit >= 0) {
    slope = select(slope > V(value_limit), V(value_limit), select(slope < V(-value_limit), V(-value_limit), slope));
  }
  update(result, slope, state);
  return result;
}

/// The optimizer's memory, as kernels see it.
template <class Rule>
struct update_context {
  const parameter_plan<Rule>* plans;
  std::byte* states[4]; // device code reads it
  std::byte* masters;
  double value_limit; ///< Negative without clipping by value.
};

/// Segments of one kind, ordered by parameter, that one kernel takes.
struct batch {
  dtype weight_type;
  dtype gradient_type;
  bool has_peers;
  std::vector<segment> segments{};
};

/// Where a kernel finds a batch's gradients: reduced, as reals from `reduced` on, or else where the parameter has them.
struct gradient_source {
  const std::byte* reduced;
  double weight; ///< What they still have to be multiplied by, for their norm.
};

/// Calls `visitor` with the weight's and the gradient's type.
template <class Visitor>
void visit_types(const batch& work, gradient_source source, Visitor visitor) {
  visit_real(work.weight_type, [&]<class Weight>(std::type_identity<Weight> weight) {
    if (source.reduced == nullptr && is_half(work.gradient_type)) {
      visitor(weight, weight);
    } else {
      visitor(weight, std::type_identity<real_t<Weight>>{});
    }
  });
}

/// Measures and updates batches in one memory space. See host_updater.hpp and gpu_updater.cuh.
template <memory_space Space>
class updater;

} // namespace allsync::detail
