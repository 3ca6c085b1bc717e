#pragma once

#include <allsync/engine/host/courier.hpp>
#include <allsync/engine/host/neighbourhood.hpp>
#include <allsync/engine/partition.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace allsync::host {

/// Gives every rank of a group each rank's small note, in the fewest hops. The first rank of each island collects its
/// notes, and these leaders double what they know in each of log2(islands) exchanges.
class note_exchange {
public:
  /// All notes together fill at most this.
  static constexpr std::size_t most_bytes = transport::buffer_bytes / 2 - courier::stamp_bytes;

  note_exchange(neighbourhood& here, courier& post) : here_(&here), post_(&post) {}

  /// Where to write this rank's note before `run`.
  std::byte* own() const { return here_->next_row(); }

  /// A rank's note, after `run`. Each island has them in the islands' order, starting with itself.
  std::byte* of(int rank) const { return all_ + distance(first_position(0), layout().position_of(rank)) * bytes_; }

  void run(std::uint64_t stamp, std::size_t bytes) {
    bytes_ = bytes;
    all_ = post_->buffer() + courier::stamp_bytes;
    const bool leads = here_->members().front() == here_->rank();
    here_->meet(stamp);
    if (leads) {
      for (const int member : here_->members()) {
        std::memcpy(of(member), here_->row(member), bytes);
      }
      exchange_with_leaders(stamp);
    }
    const detail::index_range whole{0, here_->is_alone() ? 0 : bytes * layout().ranks()};
    for (std::size_t index = 0; index * board::page_bytes < whole.count; ++index) {
      const detail::index_range part = whole.chunk(index, board::page_bytes);
      std::memcpy(here_->next_row(), all_ + part.first, leads ? part.count : 0);
      here_->meet(stamp);
      std::memcpy(all_ + part.first, here_->row(here_->members().front()), leads ? 0 : part.count);
    }
  }

private:
  const islands& layout() const { return here_->layout(); }
  int leader(int ahead) const { return layout().members((here_->island() + ahead) % layout().count()).front(); }
  int first_position(int ahead) const { return layout().position_of(leader(ahead)); }
  std::size_t distance(int from, int to) const { return to >= from ? to - from : to - from + layout().ranks(); }
  /// Of the notes of `count` islands, from the one that lies `ahead` of this one.
  std::size_t bytes_of(int ahead, int count) const {
    return distance(first_position(ahead), first_position(ahead + count)) * bytes_;
  }

  void exchange_with_leaders(std::uint64_t stamp) {
    std::byte* const inbox = all_ + transport::buffer_bytes / 2;
    const int count = layout().count();
    for (int known = 1; known < count; known *= 2) {
      const int more = std::min(known, count - known);
      post_->send(0, leader(count - known), all_, bytes_of(0, more));
      post_->receive(0, leader(known), inbox, bytes_of(known, more));
      post_->start(0, stamp);
      post_->finish(0);
      std::memcpy(all_ + bytes_of(0, known), inbox, bytes_of(known, more));
    }
  }

  neighbourhood* here_;
  courier* post_;
  std::byte* all_ = nullptr;
  std::size_t bytes_ = 0;
};

} // namespace allsync::host
