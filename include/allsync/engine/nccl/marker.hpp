#pragma once

#include <allsync/engine/nccl/memory.hpp>
#include <allsync/engine/nccl/watchdog.hpp>

#include <memory>
#include <utility>

namespace allsync::nccl {

/// A point in a stream's work.
class marker {
public:
  marker(int gpu, std::shared_ptr<const watchdog> guard) : guard_(std::move(guard)) {
    const on_gpu current(gpu);
    event_ = make_event();
  }

  /// For `hold_back`. In a capture it becomes an edge of the graph.
  void place(cudaStream_t on) { check(cudaEventRecord(event_.get(), on), "cudaEventRecord"); }

  /// For `wait` and `is_reached`. Returns whether it went into a graph, whose replays each place it anew.
  bool place_for_host(cudaStream_t on) {
    const bool is_captured = is_capturing(on);
    check(cudaEventRecordWithFlags(event_.get(), on, is_captured ? cudaEventRecordExternal : cudaEventRecordDefault),
          "cudaEventRecordWithFlags");
    return is_captured;
  }

  void hold_back(cudaStream_t other) const { check(cudaStreamWaitEvent(other, event_.get()), "cudaStreamWaitEvent"); }

  // An aborted call ends too, so these two throw if the watchdog has raised the alarm.
  bool is_reached() const {
    const cudaError_t status = cudaEventQuery(event_.get());
    guard_->throw_if_failed();
    check(status == cudaErrorNotReady ? cudaSuccess : status, "work on the GPU");
    return status == cudaSuccess;
  }

  void wait() const {
    const cudaError_t status = cudaEventSynchronize(event_.get());
    guard_->throw_if_failed();
    check(status, "work on the GPU");
  }

private:
  event event_;
  std::shared_ptr<const watchdog> guard_;
};

} // namespace allsync::nccl
