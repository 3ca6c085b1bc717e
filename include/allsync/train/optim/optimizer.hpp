#pragma once

#include <allsync/train/model.hpp>
#include <allsync/train/optim/stepper.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

namespace allsync {

/// Reduces gradients and updates parameters, each within its own group. A rank keeps the state of only its own slice of
/// each shared parameter. The optimizer keeps its model alive.
template <communicator Communicator, update_rule Rule>
class optimizer {
public:
  /// Collective over the world, after `commit`. A parameter has at most one optimizer.
  template <class Topology>
  optimizer(model<Topology>& trained, const Rule& rule, const optimizer_options<Rule>& options = {})
      : stepper_(std::make_unique<detail::stepper<Communicator, Rule>>(trained.core(), rule, options)) {}

  /// Takes the mean of the gradients, unless `allreduce_gradients` ran since this optimizer's last step, and updates
  /// the weights. The gradients are then unspecified. It is collective: docs/optimizers.md says over which ranks.
  step_result<Communicator> step() { return stepper_->step(); }

  // These may be changed between steps, alike on all ranks of a group.
  Rule& rule() { return stepper_->book().rule; }
  step_settings& settings() { return stepper_->book().settings; }
  parameter_group<Rule>& group(std::string_view pattern) {
    for (parameter_group<Rule>& candidate : stepper_->book().groups) {
      if (candidate.pattern == pattern) {
        return candidate;
      }
    }
    throw error(
        detail::text({"allsync: ", detail::quote(name()), " has no group with the pattern ", detail::quote(pattern)}));
  }

  const std::string& name() const { return stepper_->name(); }
  /// How often `step` has returned, skipped steps included.
  std::int64_t steps() const { return stepper_->steps(); }
  /// For a resumed run's schedule. It does not change the counts that rules use, which belong to their state.
  void set_steps(std::int64_t steps) { stepper_->set_steps(steps); }
  /// This rank's optimizer state and master weights.
  std::size_t state_bytes() const { return stepper_->state_bytes(); }

  /// For the library's own layers.
  detail::stepper<Communicator, Rule>& core() const { return *stepper_; }

private:
  std::unique_ptr<detail::stepper<Communicator, Rule>> stepper_;
};

template <class Topology, class Rule>
optimizer(model<Topology>&, const Rule&, const std::type_identity_t<optimizer_options<Rule>>& = {})
    -> optimizer<typename Topology::communicator_type, Rule>;

} // namespace allsync
