#pragma once

#include <allsync/engine/settings.hpp>
#include <allsync/tensor/error.hpp>

#include <atomic>
#include <chrono>
#include <memory>
#include <utility>

namespace allsync {

/// Any `std::chrono` duration converts to this.
using seconds = std::chrono::duration<double>;

inline constexpr seconds default_timeout = std::chrono::minutes(10);
inline constexpr seconds no_timeout = seconds::max();

namespace detail {

/// How long a group waits for a peer. A group follows the one that it was split from until it is given its own.
/// ALLSYNC_TIMEOUT overrides them all.
class timeout_setting {
public:
  explicit timeout_setting(seconds limit) { set(limit); }
  explicit timeout_setting(std::shared_ptr<const timeout_setting> parent) : parent_(std::move(parent)) {}

  seconds get() const {
    const timeout_setting* setting = this;
    while (setting->limit_.load(std::memory_order_relaxed) == unset) {
      setting = setting->parent_.get();
    }
    return seconds(setting->limit_.load(std::memory_order_relaxed));
  }

  void set(seconds limit) {
    if (!(limit.count() > 0)) {
      throw error("allsync: a timeout must be positive; as::no_timeout lifts it");
    }
    const double imposed = settings::get().timeout_seconds;
    limit_.store(imposed > 0 ? imposed : limit.count(), std::memory_order_relaxed);
  }

private:
  static constexpr double unset = 0;

  std::shared_ptr<const timeout_setting> parent_;
  std::atomic<double> limit_{unset};
};

} // namespace detail
} // namespace allsync
