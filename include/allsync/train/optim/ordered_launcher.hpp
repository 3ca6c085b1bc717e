#pragma once

#include <allsync/engine/worker.hpp>

#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

namespace allsync::detail {

/// Starts jobs on a background thread, each once it is ready and all earlier ones have started, so that all ranks start
/// them in one order whatever order their gradients come in. A job is ready after a given number of `arrive` calls.
class ordered_launcher {
public:
  class jobs {
  public:
    virtual void run_job(std::size_t index) = 0;

  protected:
    ~jobs() = default;
  };

  ordered_launcher(jobs& owner, std::vector<std::size_t> arrivals_needed, bool may_use_thread,
                   std::function<void()> prepare_thread)
      : needed_(std::move(arrivals_needed)), missing_(needed_), worker_(may_use_thread, std::move(prepare_thread)) {
    for (std::size_t index = 0; index < needed_.size(); ++index) {
      tasks_.emplace_back(*this, owner, index);
    }
  }
  ordered_launcher(const ordered_launcher&) = delete;
  ordered_launcher& operator=(const ordered_launcher&) = delete;

  ~ordered_launcher() {
    if (started_ > 0) {
      worker_.cancel(tasks_[started_ - 1]);
      worker_.drain();
    }
  }

  void arrive(std::size_t job) {
    const std::scoped_lock lock(mutex_);
    --missing_[job];
    while (started_ < tasks_.size() && missing_[started_] == 0) {
      worker_.submit(tasks_[started_++]);
    }
  }

  /// Starts the rest, waits for all, and gets ready for the next round. Throws what the first failed job threw.
  void flush() {
    const std::scoped_lock lock(mutex_);
    while (started_ < tasks_.size()) {
      worker_.submit(tasks_[started_++]);
    }
    worker_.drain();
    started_ = 0;
    missing_ = needed_;
    if (failure_) {
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

private:
  struct job_task final : task {
    job_task(ordered_launcher& by, jobs& of, std::size_t number) : launcher(&by), owner(&of), index(number) {}

    void run() override {
      try {
        if (!launcher->failure_) {
          owner->run_job(index);
        }
      } catch (...) {
        launcher->failure_ = std::current_exception();
      }
    }

    ordered_launcher* launcher;
    jobs* owner;
    std::size_t index;
  };

  std::mutex mutex_;
  std::vector<std::size_t> needed_;
  std::vector<std::size_t> missing_;
  std::deque<job_task> tasks_;
  std::size_t started_ = 0;
  std::exception_ptr failure_;
  worker worker_;
};

} // namespace allsync::detail
