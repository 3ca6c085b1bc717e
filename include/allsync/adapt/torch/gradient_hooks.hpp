#pragma once

#include <allsync/adapt/torch/module_binding.hpp>
#include <allsync/collective/allreduce.hpp>
#include <allsync/train/backward_reducer.hpp>

#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/function_hook.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace allsync::detail {

/// Follows autograd through a module's backward passes, and reduces the gradients, or leaves that to our optimizers.
///
/// A gradient is present if `grad()` is defined when it is used. That is what libtorch's optimizers go by, so
/// accumulation, unused parameters and both kinds of `zero_grad` work as in one process.
template <communicator Communicator>
class gradient_hooks {
public:
  gradient_hooks(module_binding<Communicator> bound, bool overlaps, bool broadcasts_buffers)
      : module_(std::move(bound)), is_marked_(module_.residents().size()), weighted_(is_marked_.size()),
        overlaps_(overlaps), broadcasts_buffers_(broadcasts_buffers) {
    model().sees_backward = true;
    for (std::size_t index = 0; index < is_marked_.size(); ++index) {
      if (!model().entries()[index].is_buffer) {
        torch::autograd::impl::set_post_acc_grad_hooks(resident_at(index).tensor(),
                                                       std::make_unique<hook>(*this, index));
      }
      if (resident_at(index).is_trained()) {
        trained_.push_back(index);
      }
    }
  }
  gradient_hooks(const gradient_hooks&) = delete;
  gradient_hooks& operator=(const gradient_hooks&) = delete;

  ~gradient_hooks() {
    for (const resident& tensor : module_.residents()) {
      torch::autograd::impl::set_post_acc_grad_hooks(tensor.tensor(), nullptr);
    }
  }

  module_binding<Communicator>& module() { return module_; }
  model_core<Communicator>& model() const { return module_.model(); }

  /// Collective over the world, once an optimizer of ours has been made. Returns its parameters.
  std::vector<std::size_t> admit_optimizer() {
    std::vector<std::size_t> own;
    bool covers_all = true;
    for (const std::size_t index : trained_) {
      covers_all = covers_all && model().consumer_of[index] != nullptr;
      if (model().consumer_of[index] == model().consumers.back()) {
        own.push_back(index);
      }
    }
    leaves_reduction_to_step_ = allreduce_value(model().world(), covers_all, logical_and);
    return own;
  }

  void dismiss_optimizer() { leaves_reduction_to_step_ = false; }

  void skip_backward() {
    is_reduced_ = false;
    if (!leaves_reduction_to_step_ && !model().marks.is_accumulating()) {
      reduce();
    }
  }

  /// Ends a backward pass: each gradient that any rank of its group has becomes their mean.
  void reduce() {
    pass_.reset();
    for (const std::size_t index : trained_) {
      require_unweighted(index);
    }
    use_gradients(trained_, [&] {
      if (overlaps_ && !reducer_) { // a first use connects and loads kernels, which is safest while nothing else runs
        reducer_.emplace(model());
      }
      mark_rest(trained_, [&](std::size_t index, bool is_absent) {
        reducer_ ? reducer_->mark(index, is_absent, model().world().stream()) : mark_in_model(index, is_absent);
      });
      reducer_ ? reducer_->finish() : allreduce_gradients(model(), mean, accumulate::wide);
    });
    is_reduced_ = true;
    for (const roll_call& roll : model().roll_calls) {
      for (std::size_t position = 0; position < roll.members().size(); ++position) {
        if (const resident& tensor = resident_at(roll.members()[position]);
            roll.is_present(position) && !tensor.tensor().grad().defined()) {
          tensor.show_gradient();
        }
      }
    }
    for (const std::size_t index :
         model().own_weight.has_task() ? std::span<const std::size_t>(trained_) : std::span<const std::size_t>{}) {
      const at::Tensor& gradient = resident_at(index).tensor().grad();
      weighted_[index] = {gradient, gradient.defined() ? gradient._version() : 0};
    }
  }

  /// Runs the step of an optimizer of ours, which trains `parameters`, and last stepped after `reductions_seen`.
  template <class Step>
  void step(std::span<const std::size_t> parameters, std::uint64_t& reductions_seen, const Step& run) {
    if (model().reductions != reductions_seen && !is_reduced_) { // it would take newer gradients for reduced ones
      reduce();
    }
    use_gradients(parameters, [&] {
      mark_rest(parameters, [&](std::size_t index, bool is_absent) { mark_in_model(index, is_absent); });
      run();
    });
    reductions_seen = model().reductions;
    for (const std::size_t index : parameters) { // so that autograd refuses a graph from before the step
      torch::autograd::impl::bump_version(resident_at(index).tensor());
    }
  }

  const resident& resident_at(std::size_t index) const { return module_.residents()[index]; }

private:
  struct hook final : torch::autograd::PostAccumulateGradHook {
    hook(gradient_hooks& of, std::size_t number) : owner(&of), index(number) {}
    void operator()(const at::Tensor& /*parameter*/) override { owner->on_gradient(index); }

    gradient_hooks* owner;
    std::size_t index;
  };

  /// On a GPU this runs on autograd's thread, with the stream that wrote the gradient as libtorch's current one.
  void on_gradient(std::size_t index) {
    if (!resident_at(index).is_trained()) {
      throw error(
          text({"allsync: ", resident_at(index).subject(),
                " was frozen when its module was wrapped, so its gradient has no place; wrap the module anew"}));
    }
    const bool is_absent = !resident_at(index).bring_gradient_home();
    is_reduced_ = false;
    ++weighted_[index].version;
    require_unweighted(index);
    if (model().marks.is_accumulating()) {
      return;
    }
    if (!leaves_reduction_to_step_) {
      join_pass();
      if (reducer_) {
        reducer_->mark(index, is_absent, module_.junction().torch_stream());
        is_marked_[index] = 1;
      }
    } else if (model().consumer_of[index]->overlaps()) {
      model().mark(parameter_id{index}, is_absent, module_.junction().torch_stream());
      is_marked_[index] = 1;
    }
  }

  /// A plain mean may be taken twice, but a task's weight would be applied twice.
  void require_unweighted(std::size_t index) const {
    const auto& [last, version] = weighted_[index];
    if (last.defined() && last.is_same(resident_at(index).tensor().grad()) && last._version() == version) {
      throw error(text({"allsync: the gradient of ", resident_at(index).subject(),
                        " already has its task's weight; call zero_grad() first, or run all but a step's last backward "
                        "pass under accumulate()"}));
    }
  }

  /// The first gradient of a pass asks autograd to call back at its end. If backward throws, autograd drops the
  /// callback instead, and with it the token.
  void join_pass() {
    if (!pass_.expired()) {
      return;
    }
    if (reducer_ && reducer_->is_under_way()) {
      throw error("allsync: an earlier backward pass failed after its reductions had started, and the peers wait for "
                  "the rest; end it with skip_backward()");
    }
    model().marks.clear(trained_);
    std::fill(is_marked_.begin(), is_marked_.end(), 0);
    const auto token = std::make_shared<char>();
    pass_ = token;
    torch::autograd::Engine::get_default_engine().queue_callback([this, token] { reduce(); });
  }

  template <class Work>
  void use_gradients(std::span<const std::size_t> parameters, const Work& work) {
    module_.bring_values_home();
    for (const std::size_t index : parameters) {
      resident_at(index).bring_gradient_home();
    }
    module_.junction().in_order([&] {
      work();
      if (broadcasts_buffers_) {
        module_.broadcast_buffers();
      }
    });
  }

  /// Marks what no hook has. `grad()` alone counts, so whatever the model remembers of earlier passes goes.
  template <class Mark>
  void mark_rest(std::span<const std::size_t> parameters, const Mark& mark) {
    for (const std::size_t& index : parameters) {
      if (std::exchange(is_marked_[index], 0) == 0) {
        model().marks.clear({&index, 1});
        mark(index, !resident_at(index).tensor().grad().defined());
      }
    }
  }

  void mark_in_model(std::size_t index, bool is_absent) {
    if (is_absent) {
      model().mark(parameter_id{index}, true, model().world().stream());
    }
  }

  module_binding<Communicator> module_;
  std::vector<std::size_t> trained_;
  std::vector<char> is_marked_; ///< By a hook, in this pass.
  /// A `grad()` after a reduction with task weights, and its version if only backward has written to it since.
  struct weighted_gradient {
    at::Tensor last;
    std::int64_t version = 0;
  };
  std::vector<weighted_gradient> weighted_;
  std::weak_ptr<char> pass_;
  std::optional<backward_reducer<Communicator>> reducer_;
  bool overlaps_;
  bool broadcasts_buffers_;
  bool leaves_reduction_to_step_ = false;
  bool is_reduced_ = false; ///< No backward pass has come since the last reduction.
};

} // namespace allsync::detail
