#pragma once

#include <allsync/engine/call_watch.hpp>
#include <allsync/engine/host/journal.hpp>
#include <allsync/engine/host/segment.hpp>
#include <allsync/engine/waiter.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::host {

/// Where the ranks of one host meet. A call is a series of steps, each a barrier, and each rank has two pages that it
/// uses for odd and even steps in turn:
///
/// - before a step, a rank fills its own page for that step;
/// - between that step and the next, all ranks may use all pages of that step;
/// - after the next, the page is its owner's again.
///
/// A step's flag shares a cache line with the call's digest and the start of the page, so a tiny call costs one
/// transfer of one line for each peer, checks included.
class board {
  struct flag {
    std::uint64_t step;
    std::uint64_t digest;
  };
  struct status {
    std::uint64_t has_left;
    std::uint64_t has_failed;
    std::uint64_t failed_step; ///< Only the first rank's is used, by all: the step at which a wait failed, or 0.
    short_text<256> reason;
  };

public:
  static constexpr std::size_t page_bytes = std::size_t{256} << 10;
  /// Bytes of a page that lie before its first whole, unshared pair of cache lines.
  static constexpr std::size_t lead_in = 128 - sizeof(flag);
  static constexpr std::size_t page_stride = page_bytes + 2048;
  static constexpr std::size_t part_bytes = 2 * page_stride;

  /// Whether messages are under way while the ranks meet, which move only while the ranks let them.
  enum class traffic : std::uint8_t { none, in_flight };

  /// `members` are the ranks of the group that meet here. Elsewhere in this class a rank is an index into them.
  board(std::shared_ptr<segment> memory, std::vector<int> members, int rank, detail::lookout& watch, traffic meanwhile)
      : memory_(std::move(memory)), base_(memory_->data()), members_(std::move(members)), rank_(rank),
        size_(static_cast<int>(members_.size())), watch_(&watch), may_spin_(watch.may_spin()), meanwhile_(meanwhile) {}
  board(const board&) = delete;
  board& operator=(const board&) = delete;
  ~board() { store(status_of(rank_).has_left, 1); }

  /// The same on every rank of a host.
  bool may_spin() const { return may_spin_; }

  /// This rank's page for the coming step. It has room for `lead_in + page_bytes`.
  std::byte* next_page() const { return page_of(rank_, step_ + 1); }
  /// A rank's page for the step just made.
  std::byte* page(int rank) const { return page_of(rank, step_); }

  /// Makes a step, and tells whether every rank gave the same digest.
  bool meet(std::uint64_t digest, seconds grace = {}) {
    flag& mine = flag_of(rank_, ++step_);
    mine.digest = digest;
    store(mine.step, step_);
    bool agreed = true;
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) {
        if (!has_arrived(peer)) {
          wait_for(peer, grace);
        }
        agreed = agreed && flag_of(peer, step_).digest == digest;
      }
    }
    // A rank that gave up on this step has gone back to its program, and its memory can no longer be trusted.
    if (load(status_of(0).failed_step) == step_) {
      throw why_a_peer_gave_up();
    }
    return agreed;
  }

  void announce_failure(std::string_view reason) {
    if (!has_announced_.exchange(true)) {
      status_of(rank_).reason.assign(reason);
      store(status_of(rank_).has_failed, 1);
    }
  }

  /// The peers that have died or failed.
  detail::wait_failure losses() const {
    return blame(detail::wait_failure::cause::peer_gone, [&](int peer) { return peer != rank_ && has_failed(peer); });
  }

private:
  static std::uint64_t load(std::uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }
  static void store(std::uint64_t& word, std::uint64_t value) {
    std::atomic_ref(word).store(value, std::memory_order_release);
  }

  std::byte* part_of(int rank) const { return base_ + static_cast<std::size_t>(rank) * part_bytes; }
  flag& flag_of(int rank, std::uint64_t step) const {
    return *reinterpret_cast<flag*>(part_of(rank) + (step & 1) * page_stride);
  }
  std::byte* page_of(int rank, std::uint64_t step) const {
    return reinterpret_cast<std::byte*>(&flag_of(rank, step)) + sizeof(flag);
  }
  status& status_of(int rank) const { return *reinterpret_cast<status*>(part_of(rank) + part_bytes - 512); }

  bool has_arrived(int peer) const { return load(flag_of(peer, step_).step) == step_; }

  void wait_for(int peer, seconds grace) {
    using phase = detail::waiter::phase;
    const detail::call_watch::wait timed(members_[peer]);
    detail::waiter pace(watch_->time_limit(), may_spin_, grace);
    while (!has_arrived(peer)) {
      if (const phase now = pace.pause(); now >= phase::idle && !has_arrived(peer)) {
        look_around(now == phase::expired);
      } else if (now == phase::yielding && meanwhile_ == traffic::in_flight) {
        watch_->make_progress();
      }
    }
  }

  bool has_left(int peer) const { return load(status_of(peer).has_left) != 0; }
  bool has_failed(int peer) const {
    return load(status_of(peer).has_failed) != 0 ||
           (memory_->is_abandoned(static_cast<std::size_t>(peer) * part_bytes) && !has_left(peer));
  }

  bool is_gone(int peer) const {
    // A peer may arrive and then leave, so its arrival is read after its departure.
    return (has_failed(peer) || has_left(peer)) && !has_arrived(peer);
  }

  template <class IsToBlame>
  detail::wait_failure blame(detail::wait_failure::cause why, IsToBlame is_to_blame) const {
    detail::wait_failure failure{why};
    for (int peer = 0; peer < size_; ++peer) {
      if (is_to_blame(peer)) {
        failure.ranks.push_back(members_[peer]);
        if (load(status_of(peer).has_failed) != 0) {
          failure.first_error = status_of(peer).reason.get();
        }
      }
    }
    return failure;
  }

  /// The peer announces its reason only once it has unwound.
  [[gnu::cold]] detail::wait_failure why_a_peer_gave_up() const {
    detail::waiter pace(watch_->time_limit(), false, std::chrono::seconds(5));
    detail::wait_failure failure = losses();
    while (failure.ranks.empty() && pace.pause() != detail::waiter::phase::expired) {
      failure = losses();
    }
    failure.why = detail::wait_failure::cause::peer_gave_up;
    return failure;
  }

  [[gnu::cold]] void look_around(bool is_expired) {
    using cause = detail::wait_failure::cause;
    try {
      detail::wait_failure failure = blame(cause::peer_gone, [&](int peer) { return is_gone(peer); });
      if (failure.ranks.empty() && is_expired) {
        failure = blame(cause::timeout, [&](int peer) { return !has_arrived(peer); });
      }
      if (!failure.ranks.empty()) {
        throw std::move(failure);
      }
      watch_->make_progress();
      watch_->look_around();
    } catch (...) {
      std::uint64_t none = 0;
      std::atomic_ref(status_of(0).failed_step).compare_exchange_strong(none, step_);
      throw;
    }
  }

  std::shared_ptr<segment> memory_;
  std::byte* base_;
  std::vector<int> members_;
  int rank_;
  int size_;
  detail::lookout* watch_;
  bool may_spin_;
  traffic meanwhile_;
  std::atomic<bool> has_announced_{false};
  std::uint64_t step_ = 0;
};

} // namespace allsync::host
