#pragma once

#include <allsync/engine/timeout.hpp>
#include <allsync/engine/worker.hpp>
#include <allsync/ops/instruction_set.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

namespace allsync::detail {

/// Thrown from a wait that cannot end well. The group that waited turns it into an error that names the call.
struct wait_failure {
  enum class cause : std::uint8_t { timeout, peer_gone, peer_gave_up, out_of_step };

  cause why;
  std::vector<int> ranks{};  ///< Of the group; empty where they cannot be known.
  std::string first_error{}; ///< What made them fail, if that is known.
};

/// What a wait needs of the group that waits.
class lookout {
public:
  virtual const timeout_setting& time_limit() const = 0;
  virtual bool may_spin() const = 0;
  /// Lets messages move while this rank waits on shared memory.
  virtual void make_progress() = 0;
  /// Called now and then in a long wait. It throws if the group has failed elsewhere.
  virtual void look_around() = 0;

protected:
  ~lookout() = default;
};

/// Paces one wait: it spins briefly, then yields, then sleeps. With ALLSYNC_WAIT=spin it only spins.
class waiter {
public:
  enum class phase : std::uint8_t { spinning, yielding, idle, expired };

  /// `may_spin` is false where ranks outnumber cores, since spinning then only keeps the awaited rank from running.
  waiter(const timeout_setting& timeout, bool may_spin, seconds grace = {})
      : timeout_(&timeout), grace_(grace), spins_left_(may_spin ? spins : 0) {}

  phase pause() {
    if (spins_left_ > 0) {
      --spins_left_;
      relax();
      return phase::spinning;
    }
    return pause_slowly();
  }

private:
  using clock = std::chrono::steady_clock;
  static constexpr int spins = 1000;
  static constexpr seconds yield_time = std::chrono::milliseconds(5);
  static constexpr seconds longest_sleep = std::chrono::milliseconds(2);

  [[gnu::noinline]] phase pause_slowly() {
    const clock::time_point now = clock::now();
    if (start_ == clock::time_point{}) {
      start_ = now;
    }
    const seconds waited = now - start_;
    const bool only_spins = settings::get().only_spins;
    spins_left_ = only_spins ? spins : 0;
    if (waited < yield_time) {
      if (!only_spins) {
        std::this_thread::yield();
      }
      return phase::yielding;
    }
    if (waited - grace_ > timeout_->get() || task::is_current_cancelled()) {
      return phase::expired;
    }
    if (!only_spins) {
      std::this_thread::sleep_for(std::min(waited / 128, longest_sleep)); // oversleeping adds about 1% to a wait
    }
    return phase::idle;
  }

  const timeout_setting* timeout_;
  seconds grace_; ///< Past the timeout.
  int spins_left_;
  clock::time_point start_{};
};

} // namespace allsync::detail
