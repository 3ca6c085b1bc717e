#pragma once

#include <allsync/engine/host/journal.hpp>
#include <allsync/engine/host/segment.hpp>
#include <allsync/engine/waiter.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::host {

/// What one rank can learn of the others when a call goes wrong. This much reads the journals on its host; an engine
/// that can reach other hosts outside a call adds that. Any thread may use it.
class witness {
public:
  /// `journals` has a part for each of `neighbours`, which are ascending ranks of the world, `rank` among them.
  witness(std::shared_ptr<segment> journals, std::vector<int> neighbours, int rank)
      : journals_(std::move(journals)), neighbours_(std::move(neighbours)), own_(journal_of(rank)) {}
  witness(const witness&) = delete;
  witness& operator=(const witness&) = delete;
  virtual ~witness() = default;

  const journal& own() const { return own_; }

  /// Called during a long wait in a group. Answers other hosts, and throws if a member there has failed.
  virtual void listen(const membership& /*waiting*/) {}

  /// Tells members on other hosts, the `missing` ones first, that this rank has failed, and asks for their last calls.
  virtual void report_failure(const membership& /*failed*/, std::span<const int> /*missing*/,
                              std::string_view /*reason*/) {}

  /// Empty if the rank cannot be reached.
  virtual std::string last_calls_of(int rank) { return is_neighbour(rank) ? journal_of(rank).read().describe() : ""; }

protected:
  bool is_neighbour(int rank) const { return std::binary_search(neighbours_.begin(), neighbours_.end(), rank); }

private:
  journal journal_of(int rank) const {
    const auto place = std::lower_bound(neighbours_.begin(), neighbours_.end(), rank) - neighbours_.begin();
    return journal(journals_->data() + static_cast<std::size_t>(place) * journal::part_bytes);
  }

  std::shared_ptr<segment> journals_;
  std::vector<int> neighbours_;
  journal own_;
};

} // namespace allsync::host
