#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/ops/weighted_sum.hpp>
#include <allsync/train/gradient_marks.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace allsync::detail {

/// How much this rank's gradients count.
struct contribution {
  static constexpr double unset = -1;

  double samples = unset;
  double task_share = unset; ///< Its task's weight over the sum of all tasks' weights.
  std::int32_t task = 0;     ///< Its task's first rank.

  bool is_idle = false; ///< It has run out of batches, and has no samples.

  double samples_now() const { return is_idle && has_samples() ? 0 : samples; }
  bool lacks_all() const { return is_idle || samples == 0; }
  bool has_samples() const { return samples != unset; }
  bool has_task() const { return task_share != unset; }
};

/// What the ranks of one group tell each other before they reduce some gradients: their weights, and which gradients
/// they lack. It is one exchange of one cache line, which also compares the call, unless a gradient is absent.
class roll_call {
public:
  /// `members` are the gradients' entries, in an order that the group agrees on.
  roll_call(const host::group& team, std::vector<std::size_t> members)
      : members_(std::move(members)), answers_(team.size()), weights_(team.rank(), team.size()),
        is_present_(members_.size(), 1), task_totals_(team.relatives()->hosts.size()) {}

  std::span<const std::size_t> members() const { return members_; }
  bool has_peers() const { return answers_.size() > 1 && !members_.empty(); }
  const rank_weights& weights() const { return weights_; }

  /// Whether any rank has the gradient of `members()[position]`.
  bool is_present(std::size_t position) const { return !lacks_any_ || is_present_[position] != 0; }

  /// Whether any rank has written these gradients since they were reduced.
  bool were_rewritten() const {
    return !all([](const answer& theirs) { return !theirs.has_rewritten; });
  }

  static bool is_absent(const gradient_marks& marks, const contribution& mine, std::size_t owner) {
    return mine.lacks_all() || (marks.has_marks() && marks.is_absent(owner));
  }

  /// Collective. Returns whether all ranks gave the same `settings`.
  bool take(host::group& team, const call& described, const gradient_marks& marks, const contribution& mine,
            std::uint64_t settings = 0, bool has_rewritten = false) {
    const auto is_absent_here = [&](std::size_t owner) { return is_absent(marks, mine, owner); };
    const bool lacks =
        (marks.has_marks() || mine.lacks_all()) && std::any_of(members_.begin(), members_.end(), is_absent_here);
    team.share(described, answer{mine.samples_now(), mine.task_share, settings, mine.task, lacks, has_rewritten},
               std::span(answers_));

    // Only if every rank lacks some gradient can one be absent everywhere.
    lacks_any_ = all([](const answer& theirs) { return theirs.lacks; });
    if (lacks_any_) {
      std::transform(members_.begin(), members_.end(), is_present_.begin(),
                     [&](std::size_t owner) { return is_absent_here(owner) ? 0 : 1; });
      const host::sequence flags(view(is_present_.data(), is_present_.size()));
      team.reduce(described, {flags, flags, host_reduction(std::type_identity<std::uint8_t>{}, bit_or),
                              partition(flags.size(), team.size(), cache_line)});
    }
    if (!all([&](const answer& theirs) { return (theirs.samples != contribution::unset) == mine.has_samples(); })) {
      throw mismatch_error(team.context(described) + "some ranks have set a sample count and some have not");
    }
    weigh(mine);
    return all([&](const answer& theirs) { return theirs.settings == settings; });
  }

private:
  struct answer {
    double samples;
    double task_share;
    std::uint64_t settings;
    std::int32_t task;
    bool lacks;
    bool has_rewritten;
  };

  template <class Condition>
  bool all(Condition holds) const {
    return std::all_of(answers_.begin(), answers_.end(), holds);
  }

  /// A rank's weight is its task's share, divided among that task's ranks in this group by their samples.
  void weigh(const contribution& mine) {
    const auto samples_of = [&](const answer& theirs) { return mine.has_samples() ? theirs.samples : 1; };
    for (const answer& theirs : answers_) {
      task_totals_[theirs.task] = 0;
    }
    for (const answer& theirs : answers_) {
      task_totals_[theirs.task] += samples_of(theirs);
    }
    const bool is_mean =
        !mine.has_task() && all([&](const answer& theirs) { return theirs.samples == mine.samples_now(); });
    weights_.assign(is_mean, [&](std::size_t rank) {
      const answer& theirs = answers_[rank];
      const double total = task_totals_[theirs.task];
      return total == 0 ? 0 : (mine.has_task() ? theirs.task_share : 1) * samples_of(theirs) / total;
    });
  }

  std::vector<std::size_t> members_;
  std::vector<answer> answers_;
  rank_weights weights_;
  bool lacks_any_ = false;
  std::vector<std::uint8_t> is_present_;
  std::vector<double> task_totals_; ///< By the task's first rank.
};

/// Collective over the world. Whether some rank is in two groups with peers, so that if one of them stopped at its roll
/// call, the other would be left waiting.
[[gnu::cold]] inline bool are_interlocked(host::group& world, std::span<const roll_call> rolls) {
  const auto own = std::count_if(rolls.begin(), rolls.end(), [](const roll_call& roll) { return roll.has_peers(); });
  const auto counts = world.share({"comparing groups"}, own);
  return *std::max_element(counts.begin(), counts.end()) > 1;
}

} // namespace allsync::detail
