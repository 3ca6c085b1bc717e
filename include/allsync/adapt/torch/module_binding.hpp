#pragma once

#include <allsync/adapt/torch/census.hpp>
#include <allsync/adapt/torch/resident.hpp>
#include <allsync/adapt/torch/streams.hpp>
#include <allsync/train/model_calls.hpp>

#include <torch/csrc/autograd/variable.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace allsync::detail {

/// A module's tensors as the entries of a model, which it commits.
template <communicator Communicator>
class module_binding {
public:
  /// Collective over the world.
  [[gnu::cold]] module_binding(std::shared_ptr<model_core<Communicator>> core, const call& wrapping,
                               std::span<const group_layout> scopes, const torch::nn::Module& module,
                               std::span<const sharing_rule> rules)
      : model_(std::move(core)), junction_(model_->world()) {
    host::group& world = model_->world().control();
    std::optional<module_census> census;
    world.fail_together(wrapping, [&] {
      for (const sharing_rule& rule : rules) {
        index_of(rule.scope, scopes);
      }
      for (const module_census::member& member : census.emplace(module, rules).members()) {
        add(member, scopes);
      }
    });
    census->patterns().finish(world, wrapping);
    junction_.in_order([&] { model_->commit(); });
    world.fail_together(wrapping, [&] {
      for (std::size_t index = 0; index < residents_.size(); ++index) {
        residents_[index].move_in(model_->entries()[index]);
      }
    });
  }

  model_core<Communicator>& model() const { return *model_; }
  /// In the order of the model's entries.
  std::span<const resident> residents() const { return residents_; }
  torch_junction<Communicator>& junction() { return junction_; }

  void bring_values_home() const {
    for (const resident& tensor : residents_) {
      tensor.bring_value_home();
    }
  }

  void broadcast() {
    bring_values_home();
    junction_.in_order([&] {
      broadcast_cargo(*model_, "data_parallel.broadcast", cargo::parameters);
      broadcast_buffers();
    });
    for (const resident& tensor : residents_) {
      torch::autograd::impl::bump_version(tensor.tensor());
    }
  }

  void broadcast_buffers() const { broadcast_cargo(*model_, "broadcasting a module's buffers", cargo::buffers); }

private:
  static std::size_t index_of(const std::string& scope, std::span<const group_layout> scopes) {
    std::string names;
    for (std::size_t index = 0; index < scopes.size(); ++index) {
      if (scopes[index].name() == scope) {
        return index;
      }
      names += text({index == 0 ? "" : ", ", quote(scopes[index].name())});
    }
    throw error(text({"the topology has no scope ", quote(scope), "; it has ", names}));
  }

  void add(const module_census::member& member, std::span<const group_layout> scopes) {
    const std::size_t scope = index_of(member.rule->scope, scopes);
    if (scopes[scope].group_size(model_->world().rank()) == 0) {
      throw error(text({"tensor ", quote(member.name), " has the scope ", quote(member.rule->scope),
                        ", which this rank stayed out of"}));
    }
    if (torch::autograd::impl::materialize_autograd_meta(member.tensor)->post_acc_grad_hooks_) {
      throw error(text({"tensor ", quote(member.name), " is already wrapped, or has another post-accumulate hook"}));
    }
    entry& registered = model_->add(member.name, scope, {});
    registered.is_buffer = member.is_buffer;
    for (const std::string& name : member.other_names) {
      registered.other_names.push_back(name_scope::qualify(name));
    }
    residents_.emplace_back(member.tensor, junction_.device(), registered);
  }

  std::shared_ptr<model_core<Communicator>> model_;
  torch_junction<Communicator> junction_;
  std::vector<resident> residents_;
};

} // namespace allsync::detail
