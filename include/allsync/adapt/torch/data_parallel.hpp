#pragma once

#include <allsync/adapt/torch/gradient_hooks.hpp>
#include <allsync/train/model.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>

namespace allsync {

/// Give the same on every rank.
struct data_parallel_options {
  std::size_t bucket_bytes = model_options{}.bucket_bytes;
  /// Whether buckets are reduced beside backward, on a thread and a stream of their own, or at its end. Unless it is
  /// set, they are on GPUs and between hosts. Within a host the cores that would reduce are busy with backward.
  std::optional<bool> overlap{};
  /// Whether buffers, such as BatchNorm's statistics, are copied from their group's first rank with each reduction.
  bool broadcasts_buffers = true;
  wire_format wire{}; ///< As for a model.
};

/// Keeps a libtorch module in step across ranks. While it lives, `backward()` leaves in each `grad()` the mean within
/// the parameter's group. Go on calling the module itself.
template <topology_type Topology>
class data_parallel {
public:
  using communicator_type = typename Topology::communicator_type;

  /// Collective over the topology's world. Checks that the ranks agree, moves the tensors into the library's memory,
  /// and broadcasts each from the first rank of its group.
  [[nodiscard]] data_parallel(module_ref module, const Topology& topo,
                              const std::type_identity_t<sharing_rules<Topology>>& rules,
                              const data_parallel_options& options = {})
      : model_(topo, {options.bucket_bytes, options.wire}) {
    host::group& world = topo.world().control();
    const bool overlaps = options.overlap.value_or(communicator_type::is_stream_ordered || world.spans_hosts());
    const std::string settings =
        detail::text({overlaps ? "with" : "without", " overlap, and ", options.broadcasts_buffers ? "with" : "without",
                      " broadcasts of buffers"});
    const detail::call wrapping{.name = "data_parallel", .subject = detail::label(settings)};
    world.fail_together<error>(wrapping, communicator_type::is_stream_ordered && !world.allows_threads()
                                             ? "autograd runs a GPU's backward on a thread of its own, so start MPI "
                                               "with MPI_THREAD_MULTIPLE"
                                             : "");
    hooks_ = std::make_shared<detail::gradient_hooks<communicator_type>>(
        detail::module_binding(model_.core(), wrapping, topo.layouts(), module.get(), rules.all), overlaps,
        options.broadcasts_buffers);
    broadcast();
  }

  /// Plain data parallelism: all ranks share the whole module.
  [[nodiscard]] data_parallel(module_ref module, const communicator_type& world,
                              const data_parallel_options& options = {})
      : data_parallel(module, Topology(world), {for_module<global>(module)}, options) {}

  /// Copies parameters and buffers again, such as after one rank has loaded them.
  void broadcast() { hooks_->module().broadcast(); }

  /// Run each backward pass of a step but the last under one of these, which saves their reductions.
  accumulation_scope accumulate() { return model_.accumulate(); }

  /// Takes the place of `backward()` on a rank that has no batch, or whose loss depends on no parameter.
  void skip_backward() { hooks_->skip_backward(); }

  /// Makes each `grad()` the mean now. Backward does so itself, unless `module_optimizer`s train all parameters.
  void allreduce_gradients() { hooks_->reduce(); }

  /// The tensors under their libtorch names, for plans, weighted means and checkpoints.
  allsync::model<Topology>& model() {
    hooks_->module().bring_values_home();
    return model_;
  }

  /// For the library's own layers.
  const std::shared_ptr<detail::gradient_hooks<communicator_type>>& hooks() const { return hooks_; }

private:
  allsync::model<Topology> model_;
  std::shared_ptr<detail::gradient_hooks<communicator_type>> hooks_;
};

template <communicator Communicator>
data_parallel(module_ref, const Communicator&, const data_parallel_options& = {})
    -> data_parallel<topology<Communicator>>;

} // namespace allsync
