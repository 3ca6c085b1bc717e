#pragma once

#include <allsync/train/optim/rule.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace allsync {

struct clipping {
  enum class measure : std::uint8_t { none, value, tensor_norm, global_norm };

  measure by = measure::none;
  double limit = 0;
};

/// Each element to [-limit, limit].
constexpr clipping clip_value(double limit) { return {clipping::measure::value, limit}; }
/// Each tensor's gradient to a Euclidean norm of at most `limit`.
constexpr clipping clip_tensor_norm(double limit) { return {clipping::measure::tensor_norm, limit}; }
/// All of the optimizer's gradients on all ranks together, with each shared tensor counted once.
constexpr clipping clip_global_norm(double limit) { return {clipping::measure::global_norm, limit}; }

/// What a step does to the mean gradient before the rule sees it, in this order. All ranks give the same.
struct step_settings {
  double gradient_scale = 1;
  std::optional<double> loss_scale{}; ///< What the loss was multiplied by; gradients are divided by it.
  /// Whether a non-finite gradient on any rank skips the step on all. Unless it is set, it does so with 16-bit
  /// gradients, a loss scale or global clipping.
  std::optional<bool> skips_nonfinite{};
  clipping clip{};

  std::array<option, 5> options() const {
    return {{{"gradient_scale", gradient_scale},
             {"loss_scale", loss_scale.value_or(0)},
             {"skips_nonfinite", !skips_nonfinite   ? 2.0
                                 : *skips_nonfinite ? 1.0
                                                    : 0.0},
             {"clip.by", static_cast<double>(clip.by)},
             {"clip.limit", clip.limit}}};
  }
  const char* flaw() const { return loss_scale == 0 ? "loss_scale must be positive" : nullptr; }
};

/// Parameters whose names fit `pattern`, with other options than the rest. The last group that fits counts.
template <update_rule Rule>
struct parameter_group {
  std::string pattern;
  double lr_scale = 1;
  double decay_scale = 1;
  std::optional<Rule> rule{}; ///< Without one, the optimizer's own, as it is at each step.
};

template <update_rule Rule>
struct optimizer_options {
  std::string name = "optimizer";
  std::vector<std::string> parameters{}; ///< Patterns of the names to train; without any, all.
  std::vector<parameter_group<Rule>> groups{};
  step_settings step{};
  /// Whether buckets are reduced during backward, as their gradients are marked. It takes a thread, and communicators
  /// of its own. On CPUs whose cores all run backward there is nothing to gain.
  bool overlap = false;
};

/// Finds a loss scale as torch.amp.GradScaler does: it halves after a skipped step, and doubles after a run of good
/// ones.
struct loss_scaler {
  double scale = 65536;
  int growth_interval = 2000;
  int good_steps = 0;

  void update(bool was_skipped) {
    good_steps = was_skipped ? 0 : (good_steps + 1) % growth_interval;
    scale *= was_skipped ? 0.5 : good_steps == 0 ? 2 : 1;
  }
};

} // namespace allsync
