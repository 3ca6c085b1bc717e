#pragma once

#include <allsync/engine/nccl/memory.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace allsync::nccl {

/// Lets the watchdog see, without touching the user's stream, whether a communicator has work outstanding and whether
/// that work is moving.
class pulse {
public:
  pulse() { *replayed_ = std::byte{}; }

  /// Follows the work just enqueued on `stream`.
  void mark(cudaStream_t on) {
    if (is_capturing(on)) {
      // Replays do not pass through the host, so the graph itself has to show its progress.
      check(cudaMemsetAsync(replayed_.get(), 1, 1, on), "cudaMemsetAsync");
      check(cudaEventRecordWithFlags(in_graph_.get(), on, cudaEventRecordExternal), "cudaEventRecordWithFlags");
      is_in_a_graph_.store(true, std::memory_order_release);
    } else {
      check(cudaEventRecord(eager_.get(), on), "cudaEventRecord");
      marks_.store(marks_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    }
  }

  struct reading {
    bool is_outstanding;
    bool has_moved; ///< Since the last reading. A host that still enqueues is not stuck.
  };

  /// For the watchdog's thread.
  reading take() {
    const std::uint64_t marks = marks_.load(std::memory_order_acquire);
    if (marks != marks_done_ && is_done(eager_)) {
      marks_done_ = marks;
    }
    const bool has_replayed = std::atomic_ref(*replayed_).exchange(std::byte{}) != std::byte{};
    return {marks != marks_done_ || (is_in_a_graph_.load(std::memory_order_acquire) && !is_done(in_graph_)),
            std::exchange(marks_seen_, marks) != marks || has_replayed};
  }

private:
  static bool is_done(const event& marker) {
    const cudaError_t status = cudaEventQuery(marker.get());
    if (status != cudaErrorNotReady && status != cudaErrorCudartUnloading) {
      check(status, "work on the GPU");
    }
    return status != cudaErrorNotReady;
  }

  event eager_ = make_event();
  event in_graph_ = make_event();
  memory replayed_ = allocate_pinned(1);
  std::atomic<std::uint64_t> marks_{0};
  std::atomic<bool> is_in_a_graph_{false};
  std::uint64_t marks_seen_ = 0;
  std::uint64_t marks_done_ = 0;
};

} // namespace allsync::nccl
