#pragma once

#include <allsync/train/model_calls.hpp>
#include <allsync/train/optim/ordered_launcher.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace allsync::detail {

/// Reduces buckets while backward goes on. It has communicators of its own, and on a GPU a stream, so the user's own
/// collectives during backward neither wait for its calls nor meet them.
template <communicator Communicator>
class overlap final : ordered_launcher::jobs {
public:
  static constexpr label action = "reducing during backward";
  using reduce_function = std::function<void(std::size_t bucket, const Communicator& branch, const roll_call& roll)>;

  /// Collective over the buckets' groups.
  [[gnu::cold]] overlap(model_core<Communicator>& model, label subject,
                        std::span<const schedule::bucket* const> buckets, reduce_function reduce)
      : model_(&model), subject_(subject), buckets_(buckets.begin(), buckets.end()), reduce_(std::move(reduce)),
        branches_(model.order().teams.size()), bucket_of_(model.entries().size()), names_in_(buckets.size()),
        backward_end_(model.world()), launcher_(*this, sizes_of(buckets), model.world().control().allows_threads(),
                                                [&model] { model.world().adopt_thread(); }) {
    const Communicator* sibling = nullptr;
    for (std::size_t team = 0; team < branches_.size(); ++team) {
      roll_calls_.emplace_back(model.communicator_of(team).control(), std::vector<std::size_t>{});
      if (std::any_of(buckets.begin(), buckets.end(), [&](const auto* bucket) { return bucket->team == team; })) {
        sibling = &branches_[team].emplace(model.communicator_of(team).branch(sibling));
      }
    }
    for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
      for (const std::size_t owner : buckets[bucket]->members) {
        bucket_of_[owner] = bucket;
      }
    }
    for (std::size_t index = 0; index < bucket_of_.size(); ++index) {
      written_.emplace_back(model.world());
      if (const std::optional<std::size_t> bucket = bucket_of_[model.marks.owner_of(index)]) {
        names_in_[*bucket].push_back(index);
      }
    }
  }

  const Communicator& branch_of(std::size_t team) const { return *branches_[team]; }

  bool is_under_way() const { return is_under_way_; }

  /// Returns whether the gradient is in one of the buckets.
  bool on_written(std::size_t index, typename Communicator::stream_type written_on) {
    const bool is_ours = bucket_of_[model_->marks.owner_of(index)].has_value();
    if (is_ours) {
      written_[index].place(written_on);
    }
    return is_ours;
  }

  void on_complete(std::size_t owner) {
    if (const std::optional<std::size_t> bucket = bucket_of_[owner]) {
      is_under_way_ = true;
      launcher_.arrive(*bucket);
    }
  }

  /// Reduces the rest, and orders what follows on the model's stream after all of it.
  void flush() {
    backward_end_.place(model_->world().stream());
    is_under_way_ = false;
    launcher_.flush();
    if (!buckets_.empty()) {
      backward_end_.place(branch_of(buckets_.front()->team).stream());
      backward_end_.hold_back(model_->world().stream());
    }
  }

private:
  static std::vector<std::size_t> sizes_of(std::span<const schedule::bucket* const> buckets) {
    std::vector<std::size_t> sizes;
    for (const schedule::bucket* bucket : buckets) {
      sizes.push_back(bucket->members.size());
    }
    return sizes;
  }

  void run_job(std::size_t bucket) override {
    for (std::size_t team = 0; team < branches_.size() && bucket == 0; ++team) {
      if (branches_[team]) { // for the ranks' weights
        roll_calls_[team].take(branches_[team]->control(), {.name = action, .subject = subject_}, model_->marks,
                               model_->own_weight);
      }
    }
    const std::size_t team = buckets_[bucket]->team;
    for (const std::size_t index : names_in_[bucket]) {
      (model_->marks.is_marked(index) ? written_[index] : backward_end_).hold_back(branch_of(team).stream());
    }
    zero_absent(*model_, branch_of(team), buckets_[bucket]->members);
    reduce_(bucket, branch_of(team), roll_calls_[team]);
  }

  model_core<Communicator>* model_;
  label subject_;
  std::vector<const schedule::bucket*> buckets_;
  reduce_function reduce_;
  std::vector<std::optional<Communicator>> branches_;  ///< By team.
  std::vector<roll_call> roll_calls_;                  ///< By team.
  std::vector<std::optional<std::size_t>> bucket_of_;  ///< By entry.
  std::vector<std::vector<std::size_t>> names_in_;     ///< By bucket: its entries, and those tied to them.
  std::vector<typename Communicator::marker> written_; ///< By entry.
  typename Communicator::marker backward_end_;
  std::atomic<bool> is_under_way_{false};
  ordered_launcher launcher_; ///< Last, so that its thread stops first.
};

} // namespace allsync::detail
