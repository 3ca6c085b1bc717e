#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/engine/nccl/link.hpp>
#include <allsync/engine/nccl/pulse.hpp>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace allsync::nccl {

/// What the watchdog watches of one communicator.
struct vitals {
  using clock = std::chrono::steady_clock;

  std::shared_ptr<host::group> control;
  std::shared_ptr<link> connection;
  pulse work{};
  std::atomic<const char*> last_call{"a call"};
  std::atomic<bool> has_unmarked_work{false}; ///< Direct calls leave no mark.

  // The watchdog's own.
  clock::time_point stalled_since = clock::now();
  clock::time_point bereaved_since = clock::now();
};

/// A failed NCCL operation usually never completes, and its user sits in cudaStreamSynchronize. One thread for each
/// world looks for that, reports it, and stops all the world's communicators, since they share a stream.
class watchdog {
public:
  watchdog(int gpu, bool is_on) {
    if (is_on) {
      thread_ = std::thread([this, gpu] { patrol(gpu); });
    }
  }
  watchdog(const watchdog&) = delete;
  watchdog& operator=(const watchdog&) = delete;

  ~watchdog() {
    {
      const std::scoped_lock lock(mutex_);
      is_dismissed_ = true;
    }
    wake_.notify_one();
    if (thread_.joinable()) {
      thread_.join();
    }
  }

  bool is_on() const { return thread_.joinable(); }

  void watch(vitals& patient) {
    const std::scoped_lock lock(mutex_);
    patients_.push_back(&patient);
  }

  void forget(vitals& patient) {
    const std::scoped_lock lock(mutex_);
    std::erase(patients_, &patient);
  }

  bool has_failed() const { return has_failed_.load(std::memory_order_acquire); }

  void throw_if_failed() const {
    if (has_failed()) [[unlikely]] {
      std::rethrow_exception(failure_);
    }
  }

  /// Throws what NCCL has to report about the calls that were enqueued.
  static void throw_if_broken(const vitals& patient) {
    ncclResult_t status = ncclSuccess;
    check(ncclCommGetAsyncError(patient.connection->get(), &status), "ncclCommGetAsyncError");
    if (status != ncclSuccess && status != ncclInProgress) {
      throw peer_error(detail::text({context_of(patient), "NCCL failed, most likely because a peer or a link did: ",
                                     ncclGetErrorString(status), ": ", ncclGetLastError(nullptr)}));
    }
  }

  /// Stops every communicator because of the exception that is being handled.
  void sound_alarm(const char* reason) {
    const std::scoped_lock lock(mutex_);
    if (has_failed_) {
      return;
    }
    failure_ = std::current_exception();
    has_failed_.store(true, std::memory_order_release);
    for (const vitals* patient : patients_) {
      patient->control->announce_failure(reason);
      patient->connection->stop();
    }
  }

private:
  using clock = vitals::clock;
  static constexpr std::chrono::milliseconds period{50};
  /// A peer may end just after doing its part, while this rank's part is still running.
  static constexpr std::chrono::seconds grace{1};

  static std::string context_of(const vitals& patient) {
    return patient.control->context({detail::label(std::string_view(patient.last_call.load()))});
  }

  static void examine(vitals& patient) {
    const clock::time_point now = clock::now();
    const pulse::reading work = patient.work.take();
    const bool is_waiting = work.is_outstanding || patient.connection->is_in_use();
    // The owner of a borrowed communicator may destroy it as soon as it is idle.
    const bool may_be_waiting = is_waiting || (patient.has_unmarked_work && patient.connection->is_owned());
    const std::vector<int> dead = may_be_waiting ? patient.control->failed_ranks() : std::vector<int>{};
    if (!is_waiting || work.has_moved) {
      patient.stalled_since = now;
    }
    if (dead.empty()) {
      patient.bereaved_since = now;
    } else if (now - patient.bereaved_since > grace) {
      throw peer_error(context_of(patient) + detail::name_ranks(dead) +
                       " died or failed while the GPU was waiting for it");
    }
    if (may_be_waiting) {
      throw_if_broken(patient);
    }
    if (const seconds limit = patient.control->timeout()->get(); now - patient.stalled_since > limit) {
      throw timeout_error(detail::text(
          {context_of(patient), "timed out after ", static_cast<long long>(limit.count() * 1000),
           " ms on the GPU: a peer's stream, or this one, has not reached the call", patient.control->last_calls()}));
    }
  }

  void patrol(int gpu) {
    try {
      check(cudaSetDevice(gpu), "cudaSetDevice");
      const beside_capture allowed;
      std::unique_lock lock(mutex_);
      while (!wake_.wait_for(lock, period, [&] { return is_dismissed_ || has_failed_; })) {
        for (vitals* patient : patients_) {
          examine(*patient);
        }
      }
    } catch (const std::exception& problem) {
      std::fprintf(stderr, "%s\nallsync: aborting the communicator.\n", problem.what());
      sound_alarm(problem.what());
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<vitals*> patients_;
  bool is_dismissed_ = false;
  std::atomic<bool> has_failed_{false};
  std::exception_ptr failure_;
  std::thread thread_;
};

} // namespace allsync::nccl
