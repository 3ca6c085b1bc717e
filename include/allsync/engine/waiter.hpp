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
  enum class cause : std::uint8_t { timeout, peer_gone, peer_gave_up };

  cause why;
  std::vector<int> ranks{}; ///< Of the group; empty where they cannot be known.
};

/// Paces one wait: it spins briefly, then yields, then sleeps.
class waiter {
public:
  enum class phase : std::uint8_t { spinning, yielding, sleeping, expired };

  /// `may_spin` is false where ranks outnumber cores, since spinning then only keeps the awaited rank from running.
  waiter(const timeout_setting& timeout, bool may_spin) : timeout_(&timeout), spins_left_(may_spin ? spins : 0) {}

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
    if (waited < yield_time) {
      std::this_thread::yield();
      return phase::yielding;
    }
    if (waited > timeout_->get() || task::is_current_cancelled()) {
      return phase::expired;
    }
    // Oversleeping adds about 1% to a wait.
    std::this_thread::sleep_for(std::min(waited / 128, longest_sleep));
    return phase::sleeping;
  }

  const timeout_setting* timeout_;
  int spins_left_;
  clock::time_point start_{};
};

} // namespace allsync::detail
