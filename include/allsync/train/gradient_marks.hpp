#pragma once

#include <allsync/tensor/error.hpp>
#include <allsync/train/entry.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace allsync {

/// Stands for a registered parameter.
struct parameter_id {
  std::size_t index;
};

namespace detail {

/// What this rank has said about its gradients since they were last used. Any thread may mark.
///
/// Tied names have one gradient, which is complete once all of them are marked, and absent if all of them are.
class gradient_marks {
public:
  void start(std::span<const entry> entries) {
    entries_ = entries;
    states_.assign(entries.size(), {});
    for (std::size_t index = 0; index < entries.size(); ++index) {
      ++states_[owner_of(index)].names;
    }
  }

  std::size_t owner_of(std::size_t index) const { return entries_[index].tied_to.value_or(index); }

  /// Returns whether the gradient is now complete for this step.
  bool mark(std::size_t index, bool is_absent) {
    const std::scoped_lock lock(mutex_);
    state& owner = states_[owner_of(index)];
    if (states_[index].marked_in == owner.round) {
      if (accumulations_ > 0) {
        owner.was_present = owner.was_present || !is_absent;
        return false;
      }
      throw error(text({"allsync: the gradient of ", quote(entries_[index].name),
                        " is marked twice in one step; to run "
                        "backward several times, do all but the last under model.accumulate()"}));
    }
    states_[index].marked_in = owner.round;
    marked_ += owner.marked_names++ == 0 ? 1 : 0;
    owner.absent_names += is_absent ? 1 : 0;
    return accumulations_ == 0 && owner.marked_names == owner.names;
  }

  bool is_marked(std::size_t index) const {
    const std::scoped_lock lock(mutex_);
    return states_[index].marked_in == states_[owner_of(index)].round;
  }

  bool has_marks() const { return marked_.load() > 0; }
  bool is_accumulating() const { return accumulations_.load() > 0; }

  bool is_absent(std::size_t owner) const {
    const std::scoped_lock lock(mutex_);
    return states_[owner].absent_names == states_[owner].names && !states_[owner].was_present;
  }

  void begin_accumulation() { ++accumulations_; }

  /// A gradient that was not marked absent in this backward pass stays present for the step.
  void end_accumulation() {
    const std::scoped_lock lock(mutex_);
    for (state& owner : states_) {
      owner.was_present = owner.was_present || owner.absent_names < owner.names;
      next_round(owner);
    }
    has_accumulated_ = true;
    --accumulations_;
  }

  /// The gradients of `owners` have been used.
  void clear(std::span<const std::size_t> owners) {
    if (has_marks() || has_accumulated_) {
      const std::scoped_lock lock(mutex_);
      for (const std::size_t owner : owners) {
        states_[owner].was_present = false;
        next_round(states_[owner]);
      }
    }
  }

private:
  struct state {
    std::uint64_t marked_in = 0; ///< Of this name. The rest is of the gradient that it owns.
    std::uint64_t round = 1;
    int names = 0;
    int marked_names = 0;
    int absent_names = 0;
    bool was_present = false; ///< In an earlier backward pass of this step.
  };

  void next_round(state& owner) {
    marked_ -= owner.marked_names > 0 ? 1 : 0;
    owner.marked_names = owner.absent_names = 0;
    ++owner.round;
  }

  mutable std::mutex mutex_;
  std::span<const entry> entries_;
  std::vector<state> states_;
  std::atomic<std::size_t> marked_{0};
  std::atomic<int> accumulations_{0};
  bool has_accumulated_ = false;
};

} // namespace detail

/// While it lives, backward passes add to the gradients, and marks start no reduction.
class [[nodiscard]] accumulation_scope {
public:
  explicit accumulation_scope(std::shared_ptr<detail::gradient_marks> marks) : marks_(std::move(marks)) {
    marks_->begin_accumulation();
  }
  accumulation_scope(const accumulation_scope&) = delete;
  accumulation_scope& operator=(const accumulation_scope&) = delete;
  ~accumulation_scope() { marks_->end_accumulation(); }

private:
  std::shared_ptr<detail::gradient_marks> marks_;
};

} // namespace allsync
