#pragma once

#include <allsync/engine/host/communicator.hpp>
#include <allsync/engine/threads/segments.hpp>
#include <allsync/tensor/error.hpp>

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace allsync::threads {

using communicator = host::communicator;

inline constexpr int max_ranks = 1024;

/// The communicators of `size` ranks, for threads that you start yourself.
[[gnu::cold]] inline std::vector<communicator> make_world(int size) {
  if (size < 1 || size > max_ranks) {
    throw error(detail::text({"allsync: the threads engine runs 1 to ", max_ranks, " ranks, not ", size}));
  }
  const auto source = std::make_shared<segments>();
  const auto board = host::make_heap_segment(host::board::part_bytes * size);
  const auto journals = host::make_heap_segment(host::journal::part_bytes * size);
  std::vector<communicator> world;
  host::start_trace(true);
  for (int rank = 0; rank < size; ++rank) {
    host::join_trace(rank);
    host::family relatives{source, std::vector<int>(size),
                           std::make_unique<host::witness>(journals, host::ranks_below(size), rank), rank,
                           size <= static_cast<int>(std::thread::hardware_concurrency())};
    world.emplace_back(std::make_shared<host::checked_group>(
        std::make_shared<host::family>(std::move(relatives)),
        host::membership{"the world", host::ranks_below(size), rank},
        std::make_shared<detail::timeout_setting>(default_timeout), nullptr, board));
  }
  host::log_start(world.front().control());
  return world;
}

/// The first exception of a run. A rank drops its groups as it unwinds, so a `peer_error` that it causes can be caught
/// before its own exception is; such an error counts only if there is no other.
class root_cause {
public:
  void consider_current() {
    const std::scoped_lock lock(mutex_);
    try {
      throw;
    } catch (const peer_error&) {
      effect_ = effect_ ? effect_ : std::current_exception();
    } catch (...) {
      cause_ = cause_ ? cause_ : std::current_exception();
    }
  }

  void rethrow() const {
    if (cause_ || effect_) {
      std::rethrow_exception(cause_ ? cause_ : effect_);
    }
  }

private:
  std::mutex mutex_;
  std::exception_ptr cause_;
  std::exception_ptr effect_;
};

/// Runs `body(world)` on `size` new threads, one for each rank, and waits for them all.
///
/// A rank that throws or returns is reported to the peers that wait for it. The first exception is rethrown here.
template <std::invocable<communicator&> Body>
void run(int size, Body&& body) {
  std::vector<communicator> world = make_world(size);
  root_cause failure;
  std::vector<std::thread> threads;
  try {
    threads.reserve(world.size());
    for (communicator& own : world) {
      threads.emplace_back([&, comm = std::move(own)]() mutable {
        try {
          body(comm);
        } catch (...) {
          failure.consider_current();
        }
      });
    }
  } catch (...) {
    failure.consider_current();
  }
  world.clear(); // ranks that could not be started leave
  for (std::thread& thread : threads) {
    thread.join();
  }
  failure.rethrow();
}

} // namespace allsync::threads
