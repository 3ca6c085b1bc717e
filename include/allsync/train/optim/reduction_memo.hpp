#pragma once

#include <allsync/train/model_core.hpp>
#include <allsync/train/optim/checksum.hpp>
#include <allsync/train/optim/shard_map.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace allsync::detail {

/// Tells whether an optimizer's gradients are still those that `allreduce_gradients` left. A program with several
/// optimizers may step them all on one reduction, or run backward again between two, and only the values show which.
template <communicator Communicator>
class reduction_memo {
public:
  reduction_memo(const model_core<Communicator>& model, const shard_map& map)
      : model_(&model), map_(&map), seen_(model.reductions_at_last_step), noted_at_(seen_) {}

  /// Whether `allreduce_gradients` ran since this optimizer's last step.
  bool is_pending() const { return model_->reductions != seen_; }
  /// Whether the values must be looked at, which waits for a GPU.
  bool is_shared() const { return is_pending() && model_->consumers.size() > 1 && !model_->sees_backward; }

  void on_other_step() {
    if (is_shared() && noted_at_ != model_->reductions) {
      noted_ = checksum();
      noted_at_ = model_->reductions;
    }
  }

  /// Whether this rank has changed the gradients since another optimizer took its step.
  bool were_rewritten() { return is_pending() && noted_at_ == model_->reductions && checksum() != noted_; }

  void on_own_step() { seen_ = model_->reductions; }

private:
  std::uint64_t checksum() {
    std::uint64_t total = 0;
    for (const shard_map::parameter& parameter : map_->parameters) {
      const entry& tensor = model_->entries()[parameter.entry];
      total = mix(total + 1, model_->marks.is_absent(parameter.entry) ? 1 : 0);
      total = mix(total, tensor.is_sparse
                             ? (model_->sparse.at(parameter.entry).is_reduced() ? 1 : 0)
                             : checksum_of(on_the_host(tensor.gradient->tensor), {0, tensor.gradient->tensor.size}));
    }
    return total;
  }

  host::sequence on_the_host(const tensor_ref& gradient) {
    if constexpr (Communicator::is_stream_ordered) {
      copy_.resize(gradient.bytes());
      model_->world().download(gradient, copy_.data());
      return host::sequence({copy_.data(), gradient.type, gradient.size});
    } else {
      return host::sequence(gradient);
    }
  }

  const model_core<Communicator>* model_;
  const shard_map* map_;
  std::uint64_t seen_;
  std::uint64_t noted_at_;
  std::uint64_t noted_ = 0;
  std::vector<std::byte> copy_;
};

} // namespace allsync::detail
