#pragma once

#include <allsync/engine/nccl/gpu.hpp>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

namespace allsync::nccl {

/// Runs what a destructor or the watchdog must not wait for. Freeing memory waits for the GPU, and destroying or
/// aborting a communicator waits for peers and for every CUDA graph that captured it.
class background {
public:
  template <class Work>
  static void run(int gpu, Work work) noexcept {
    background& self = instance();
    const std::scoped_lock lock(self.mutex_);
    if (self.is_exiting_) {
      return; // the process's end frees everything, and CUDA may be gone already
    }
    reporting_errors([&] {
      std::thread([gpu, &self, job = std::move(work)]() mutable {
        reporting_errors([&] {
          check(cudaSetDevice(gpu), "cudaSetDevice");
          const beside_capture allowed;
          Work(std::move(job))();
        });
        const std::scoped_lock finishing(self.mutex_);
        --self.running_;
        self.changed_.notify_all();
      }).detach();
      ++self.running_;
    });
  }

  /// Call after CUDA has started, so that the exit handler runs before CUDA's own.
  static background& instance() {
    static background* const self = [] {
      std::atexit([] { instance().finish(); });
      return new background; // never destroyed: its threads may outlive static objects
    }();
    return *self;
  }

private:
  template <class Work>
  static void reporting_errors(Work work) noexcept {
    try {
      work();
    } catch (const std::exception& problem) {
      std::fprintf(stderr, "%s (while releasing GPU resources)\n", problem.what());
    }
  }

  void finish() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::seconds(5), [&] { return running_ == 0; });
    is_exiting_ = true;
  }

  std::recursive_mutex mutex_; // dropping a job may release more
  std::condition_variable_any changed_;
  int running_ = 0;
  bool is_exiting_ = false;
};

} // namespace allsync::nccl
