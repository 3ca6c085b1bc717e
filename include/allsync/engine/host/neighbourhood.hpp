#pragma once

#include <allsync/engine/host/board.hpp>
#include <allsync/engine/host/heap_segment.hpp>
#include <allsync/engine/host/islands.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::host {

/// One rank's place among a group's islands, and the rows of `board::page_bytes` through which its own island's ranks
/// hand each other data. The rules for rows are the board's for pages.
class neighbourhood {
public:
  /// `memory` is a board for this rank's island, unless the rank is alone on it.
  neighbourhood(islands layout, int rank, std::shared_ptr<segment> memory, detail::lookout& watch)
      : layout_(std::move(layout)), rank_(rank) {
    if (members().size() > 1) {
      board_.emplace(std::move(memory), std::vector(members().begin(), members().end()), layout_.place_of(rank), watch,
                     board::traffic::in_flight);
    } else {
      own_row_ = allocate_pages(board::page_bytes);
    }
  }

  const islands& layout() const { return layout_; }
  int rank() const { return rank_; }
  int island() const { return layout_.of(rank_); }
  std::span<const int> members() const { return layout_.members(island()); }
  bool is_alone() const { return !board_; }

  std::byte* next_row() const { return board_ ? board_->next_page() + board::lead_in : own_row_.get(); }
  std::byte* row(int member) const {
    return board_ ? board_->page(layout_.place_of(member)) + board::lead_in : own_row_.get();
  }

  bool agrees_on(std::uint64_t digest) { return !board_ || board_->meet(digest); }

  /// Within a call. A neighbour that is late here most likely waits for another host, and its error will say which.
  void meet(std::uint64_t stamp) {
    if (board_ && !board_->meet(stamp, std::chrono::milliseconds(500))) {
      throw detail::wait_failure{detail::wait_failure::cause::out_of_step};
    }
  }

  void announce_failure(std::string_view reason) {
    if (board_) {
      board_->announce_failure(reason);
    }
  }
  detail::wait_failure losses() const { return board_ ? board_->losses() : detail::wait_failure{}; }

private:
  islands layout_;
  int rank_;
  std::optional<board> board_;
  std::shared_ptr<std::byte> own_row_;
};

} // namespace allsync::host
