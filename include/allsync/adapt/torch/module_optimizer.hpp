#pragma once

#include <allsync/adapt/torch/data_parallel.hpp>
#include <allsync/train/optim/optimizer.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

namespace allsync {

/// An `as::optimizer` for a wrapped module, with the calls of libtorch's. Once these train all of its parameters,
/// backward leaves each rank its own gradients, and `step()` reduces them as it updates. It keeps the wrapper alive.
template <communicator Communicator, update_rule Rule>
class module_optimizer : public optimizer<Communicator, Rule> {
public:
  /// Collective over the world.
  template <class Topology>
  module_optimizer(data_parallel<Topology>& trained, const Rule& rule, const optimizer_options<Rule>& options = {})
      : optimizer<Communicator, Rule>(without_history(trained.model()), rule, options), hooks_(trained.hooks()),
        parameters_(hooks_->admit_optimizer()), reductions_seen_(hooks_->model().reductions) {}
  module_optimizer(const module_optimizer&) = delete;
  module_optimizer(module_optimizer&&) noexcept = default;
  module_optimizer& operator=(const module_optimizer&) = delete;

  ~module_optimizer() {
    if (hooks_) {
      hooks_->dismiss_optimizer();
    }
  }

  /// Updates the parameters that have a `grad()` on some rank of their group. It uses the gradients up: all are
  /// undefined afterwards.
  step_result<Communicator> step() {
    step_result<Communicator> result;
    hooks_->step(parameters_, reductions_seen_, [&] { result = optimizer<Communicator, Rule>::step(); });
    zero_grad();
    return result;
  }

  /// Makes the gradients of this optimizer's parameters undefined.
  void zero_grad() {
    for (const std::size_t index : parameters_) {
      hooks_->resident_at(index).tensor().mutable_grad().reset();
    }
  }

private:
  /// Reductions so far were for other optimizers.
  template <class Model>
  static Model& without_history(Model& trained) {
    trained.core()->reductions_at_last_step = trained.core()->reductions;
    return trained;
  }

  std::shared_ptr<detail::gradient_hooks<Communicator>> hooks_;
  std::vector<std::size_t> parameters_;
  std::uint64_t reductions_seen_;
};

template <class Topology, class Rule>
module_optimizer(data_parallel<Topology>&, const Rule&, const std::type_identity_t<optimizer_options<Rule>>& = {})
    -> module_optimizer<typename Topology::communicator_type, Rule>;

} // namespace allsync
