#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace allsync::detail {

/// Work for a `worker`. Its owner keeps it alive until it is done, so queueing it allocates nothing.
class task {
public:
  task() = default;
  task(const task&) = delete;
  task& operator=(const task&) = delete;
  virtual ~task() = default;

  /// Whether this thread is running a task whose owner wants it to stop waiting for peers.
  static bool is_current_cancelled() { return current() != nullptr && current()->is_cancelled_; }

private:
  friend class worker;

  virtual void run() = 0;

  static const task*& current() {
    thread_local const task* running = nullptr;
    return running;
  }

  task* next_ = nullptr;
  bool is_pending_ = false;
  std::atomic<bool> is_cancelled_{false};
  std::exception_ptr failure_;
};

/// Runs tasks one at a time, in order, on a thread of its own that starts with the first. A caller who waits for a task
/// that has not started runs it instead, which saves two wake-ups, and is all that happens without `may_use_thread`.
class worker {
public:
  /// The thread begins with `prepare_thread`, if there is one.
  explicit worker(bool may_use_thread, std::function<void()> prepare_thread = {})
      : may_use_thread_(may_use_thread), prepare_thread_(std::move(prepare_thread)) {}
  worker(const worker&) = delete;
  worker& operator=(const worker&) = delete;

  ~worker() {
    if (thread_.joinable()) {
      {
        const std::scoped_lock lock(mutex_);
        is_dismissed_ = true;
      }
      changed_.notify_all();
      thread_.join();
    }
  }

  void submit(task& work) {
    {
      const std::scoped_lock lock(mutex_);
      if (may_use_thread_ && !thread_.joinable()) {
        thread_ = std::thread([this] { serve(); });
      }
      work.is_pending_ = true;
      work.is_cancelled_ = false;
      work.next_ = nullptr;
      (first_ == nullptr ? first_ : last_->next_) = &work;
      last_ = &work;
      has_tasks_.store(true, std::memory_order_relaxed);
    }
    changed_.notify_all();
  }

  /// Without a thread, nothing else would ever finish the task, so this does.
  bool is_done(task& work) {
    std::unique_lock lock(mutex_);
    help_until(lock, [&] { return may_use_thread_ || !work.is_pending_; });
    return !work.is_pending_;
  }

  /// Waits for a task, and returns what it threw.
  std::exception_ptr finish(task& work) {
    std::unique_lock lock(mutex_);
    help_until(lock, [&] { return !work.is_pending_; });
    return std::exchange(work.failure_, nullptr);
  }

  /// Makes a task, and those before it, give up within milliseconds if they have to wait for a peer.
  void cancel(task& work) {
    const std::scoped_lock lock(mutex_);
    for (task* queued = first_; queued != nullptr && work.is_pending_;
         queued = queued == &work ? nullptr : queued->next_) {
      queued->is_cancelled_ = true;
    }
  }

  /// Waits for all tasks, unless it is one of them that asks.
  void drain() {
    if (has_tasks_.load(std::memory_order_acquire)) [[unlikely]] {
      std::unique_lock lock(mutex_);
      help_until(lock, [&] { return first_ == nullptr || first_ == task::current(); });
    }
  }

private:
  template <class Done>
  void help_until(std::unique_lock<std::mutex>& lock, Done is_done) {
    while (!is_done()) {
      if (first_ != nullptr && !is_running_) {
        run_first(lock);
      } else {
        changed_.wait(lock);
      }
    }
  }

  void run_first(std::unique_lock<std::mutex>& lock) {
    task& work = *first_;
    is_running_ = true;
    lock.unlock();
    const task* const outer = std::exchange(task::current(), &work);
    try {
      work.run();
    } catch (...) {
      work.failure_ = std::current_exception();
    }
    task::current() = outer;
    lock.lock();
    first_ = work.next_;
    is_running_ = work.is_pending_ = false;
    has_tasks_.store(first_ != nullptr, std::memory_order_release);
    changed_.notify_all();
  }

  void serve() {
    if (prepare_thread_) {
      prepare_thread_();
    }
    std::unique_lock lock(mutex_);
    help_until(lock, [&] { return is_dismissed_; });
  }

  bool may_use_thread_;
  std::function<void()> prepare_thread_;
  std::mutex mutex_;
  std::condition_variable changed_;
  task* first_ = nullptr; ///< It stays here while it runs.
  task* last_ = nullptr;
  bool is_running_ = false;
  bool is_dismissed_ = false;
  std::atomic<bool> has_tasks_{false};
  std::thread thread_;
};

} // namespace allsync::detail
