#pragma once

#include <allsync/engine/call.hpp>
#include <allsync/engine/host/courier.hpp>
#include <allsync/engine/host/neighbourhood.hpp>
#include <allsync/engine/partition.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace allsync::host {

/// Compares a call between all ranks of a group and gives each of them every rank's small note, in the fewest hops.
/// The first rank of each island collects its notes, and these leaders double what they know in each of log2(islands)
/// exchanges. Ahead of the notes goes a verdict: the call's digest for as long as all that the sender knows agree on
/// it.
class note_exchange {
  static constexpr std::size_t verdict_bytes = 16;

public:
  /// All notes together fill at most this.
  static constexpr std::size_t most_bytes = transport::buffer_bytes / 2 - courier::stamp_bytes - verdict_bytes;

  note_exchange(neighbourhood& here, courier& post)
      : here_(&here), post_(&post), verdict_(post.buffer() + courier::stamp_bytes), all_(verdict_ + verdict_bytes) {}

  /// Where to write this rank's note before `run`.
  std::byte* own() const { return here_->is_alone() ? all_ : here_->next_row(); }

  /// A rank's note, after `run`. Each island has them in the islands' order, starting with itself.
  std::byte* of(int rank) const { return all_ + distance(first_position(0), layout().position_of(rank)) * bytes_; }

  /// Returns whether all ranks gave the same digest. Those that did give the same `bytes`.
  bool run(std::uint64_t digest, std::size_t bytes) {
    bytes_ = bytes;
    set_verdict(here_->agrees_on(digest) ? digest : detail::call::refused);
    const bool leads = here_->members().front() == here_->rank();
    if (leads) {
      for (const int member : here_->is_alone() ? std::span<const int>{} : here_->members()) {
        std::memcpy(of(member), here_->row(member), bytes);
      }
      exchange_with_leaders(digest);
    }
    detail::index_range whole{0, here_->is_alone() ? 0 : verdict_bytes + bytes * layout().ranks()};
    for (std::size_t index = 0; index * board::page_bytes < whole.count; ++index) {
      const detail::index_range part = whole.chunk(index, board::page_bytes);
      std::memcpy(here_->next_row(), verdict_ + part.first, leads ? part.count : 0);
      here_->meet(stamp);
      std::memcpy(verdict_ + part.first, here_->row(here_->members().front()), leads ? 0 : part.count);
      whole.count = is_refused(verdict_, digest) ? 0 : whole.count;
    }
    return !is_refused(verdict_, digest);
  }

private:
  static constexpr std::uint64_t stamp = detail::digest_of("notes");

  void set_verdict(std::uint64_t digest) { std::memcpy(verdict_, &digest, sizeof digest); }
  static bool is_refused(const std::byte* verdict, std::uint64_t digest) {
    return std::memcmp(verdict, &digest, sizeof digest) != 0;
  }

  const islands& layout() const { return here_->layout(); }
  int leader(int ahead) const { return layout().members((here_->island() + ahead) % layout().count()).front(); }
  int first_position(int ahead) const { return layout().position_of(leader(ahead)); }
  std::size_t distance(int from, int to) const { return to >= from ? to - from : to - from + layout().ranks(); }
  /// Of the notes of `count` islands, from the one that lies `ahead` of this one.
  std::size_t bytes_of(int ahead, int count) const {
    return distance(first_position(ahead), first_position(ahead + count)) * bytes_;
  }

  void exchange_with_leaders(std::uint64_t digest) {
    std::byte* const inbox = verdict_ + transport::buffer_bytes / 2;
    const int count = layout().count();
    for (int known = 1; known < count; known *= 2) {
      const int more = std::min(known, count - known);
      post_->send(0, leader(count - known), verdict_, verdict_bytes + bytes_of(0, more));
      // A rank that disagrees may send any amount.
      post_->receive(0, leader(known), inbox,
                     verdict_bytes + (post_->needs_exact_sizes() ? bytes_of(known, more) : most_bytes));
      post_->start(0, stamp);
      post_->finish(0);
      std::memcpy(all_ + bytes_of(0, known), inbox + verdict_bytes, bytes_of(known, more));
      if (is_refused(inbox, digest)) {
        set_verdict(detail::call::refused);
      }
    }
  }

  neighbourhood* here_;
  courier* post_;
  std::byte* verdict_;
  std::byte* all_;
  std::size_t bytes_ = 0;
};

} // namespace allsync::host
