#pragma once

#include <allsync/train/model_calls.hpp>
#include <allsync/train/optim/overlap.hpp>

#include <cstddef>
#include <optional>
#include <vector>

namespace allsync::detail {

/// `allreduce_gradients(as::mean)`, with each bucket started as soon as backward has finished it. It is for optimizers
/// that are not ours, and so need whole gradients.
template <communicator Communicator>
class backward_reducer {
  static constexpr label action = overlap<Communicator>::action;
  static constexpr label subject = "the model";

public:
  /// Collective over the world.
  [[gnu::cold]] explicit backward_reducer(model_core<Communicator>& model) : model_(&model) {
    std::vector<const schedule::bucket*> layouts;
    for (const auto& bucket : model.launches()) {
      if (bucket.layout->what == cargo::gradients && bucket.comm->size() > 1) {
        layouts.push_back(bucket.layout);
      }
    }
    overlap_.emplace(model, subject, layouts, [this](std::size_t index, const Communicator&, const roll_call& roll) {
      take_mean(buckets_[index], roll.weights());
    });
    together(model.world().control(), {action}, layouts.size(), [&](std::size_t index) {
      const schedule::bucket& layout = *layouts[index];
      const Communicator& branch = overlap_->branch_of(layout.team);
      buckets_.push_back({&layout, &branch, bind_tensors(branch, layout, model.entries(), cargo::gradients),
                          model.order().subject_of(layout, model.entries())});
    });
  }
  backward_reducer(const backward_reducer&) = delete;
  backward_reducer& operator=(const backward_reducer&) = delete;

  bool is_under_way() const { return overlap_->is_under_way(); }

  /// In place of the model's own marks. A gradient without peers is not ordered after `written_on`.
  void mark(std::size_t index, bool is_absent, typename Communicator::stream_type written_on) {
    overlap_->on_written(index, written_on);
    if (model_->marks.mark(index, is_absent)) {
      overlap_->on_complete(model_->marks.owner_of(index));
    }
  }

  /// Reduces the rest, in order with the model's stream. The model's roll calls then tell which gradients are present.
  void finish() {
    model_core<Communicator>& model = *model_;
    overlap_->flush();
    require_reducible<mean_t>(model, action);
    take_roll_calls(model, model.roll_calls, nullptr, model.has_interlocked_groups, {action},
                    [&](std::size_t team, const char* refusal) {
                      model.roll_calls[team].take(model.communicator_of(team).control(),
                                                  {.name = action, .subject = subject, .refusal = refusal}, model.marks,
                                                  model.own_weight);
                    });
    for (const auto& bucket : model.launches()) {
      if (bucket.layout->what == cargo::gradients && bucket.comm->size() == 1) { // they have a task's weight
        take_mean(bucket, model.roll_calls[bucket.layout->team].weights());
      }
    }
    for (const roll_call& roll : model.roll_calls) {
      model.marks.clear(roll.members());
    }
    ++model.reductions;
  }

private:
  using launch = typename model_core<Communicator>::launch;

  static void take_mean(const launch& bucket, const rank_weights& weights) {
    const call described{.name = action, .subject = bucket.subject, .type = bucket.layout->type};
    if (weights.is_mean()) {
      return reduce_bucket(bucket, described, mean, accumulate::wide);
    }
    weigh_bucket(bucket, described, weights);
  }

  model_core<Communicator>* model_;
  std::vector<launch> buckets_;
  std::optional<overlap<Communicator>> overlap_; ///< Last, since its thread uses the buckets.
};

} // namespace allsync::detail
