#pragma once

#include <allsync/engine/partition.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

namespace allsync::detail {

/// Hands out parts of tensors to a few threads, in order, so that the files are read and written nearly in sequence.
class job_queue {
public:
  struct job {
    std::size_t tensor;
    index_range range;
  };
  using progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

  /// The caller's tensor `index` has `units` of `unit` bytes, of which a job takes `per_job`.
  void add(std::size_t index, std::size_t units, std::size_t unit, std::size_t per_job) {
    if (units > 0) {
      tensors_.push_back({index, units, unit, per_job});
      total_ += units * unit;
      largest_job_ = std::max(largest_job_, std::min(units, per_job) * std::max<std::size_t>(unit, 4));
    }
  }

  std::optional<job> take() {
    std::unique_lock lock(mutex_);
    if (failure_ || next_ == tensors_.size()) {
      return std::nullopt;
    }
    const entry& current = tensors_[next_];
    const job taken{current.index, {first_, std::min(current.per_job, current.units - first_)}};
    const std::uint64_t done = std::exchange(handed_out_, handed_out_ + taken.range.count * current.unit);
    first_ += taken.range.count;
    if (first_ == current.units) {
      first_ = 0;
      ++next_;
    }
    lock.unlock();
    if (on_progress_ && std::this_thread::get_id() == caller_) {
      on_progress_(done, total_);
    }
    return taken;
  }

  /// Runs `worker`, which takes jobs until there are none, on this thread and perhaps on others. The first exception
  /// stops them all, and is thrown here.
  void run(bool in_parallel, const progress& on_progress, const std::function<void()>& worker) {
    constexpr std::uint64_t most_threads = 8;
    constexpr std::uint64_t bytes_for_a_thread = 1 << 20;
    constexpr std::uint64_t bytes_at_work = 20 << 20;
    on_progress_ = on_progress;
    const auto guarded = [&] {
      try {
        worker();
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        failure_ = failure_ ? failure_ : std::current_exception();
      }
    };
    {
      const std::uint64_t threads = std::min({std::uint64_t{std::thread::hardware_concurrency()}, most_threads,
                                              total_ / bytes_for_a_thread, bytes_at_work / largest_job_});
      std::vector<std::jthread> others;
      while (in_parallel && others.size() + 1 < threads) {
        others.emplace_back(guarded);
      }
      guarded();
    }
    if (failure_) {
      std::rethrow_exception(failure_);
    }
    if (on_progress) {
      on_progress(total_, total_);
    }
  }

private:
  struct entry {
    std::size_t index;
    std::size_t units;
    std::size_t unit;
    std::size_t per_job;
  };

  std::vector<entry> tensors_;
  std::uint64_t total_ = 0;
  std::size_t largest_job_ = 1; ///< In bytes. A thread's buffers are several times that.
  progress on_progress_;
  std::thread::id caller_ = std::this_thread::get_id();

  std::mutex mutex_;
  std::size_t next_ = 0;
  std::size_t first_ = 0;
  std::uint64_t handed_out_ = 0;
  std::exception_ptr failure_;
};

} // namespace allsync::detail
