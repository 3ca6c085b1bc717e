#pragma once

#include <cuda_runtime_api.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

struct CUgraphNode_st {
  cudaGraphNodeType type;
  std::function<void(cudaStream_t)> enqueue;
};

struct CUgraph_st {
  std::vector<CUgraphNode_st> nodes;
};

/// A thread that runs its work in order.
struct CUstream_st {
  void enqueue(cudaGraphNodeType type, const std::function<void()>& work) {
    if (capture) {
      capture->nodes.push_back({type, [type, work](cudaStream_t on) { on->enqueue(type, work); }});
      return;
    }
    const std::scoped_lock lock(mutex);
    queue.push_back(work);
    ++enqueued;
    changed.notify_all();
  }

  std::uint64_t position() {
    const std::scoped_lock lock(mutex);
    return enqueued;
  }

  bool has_reached(std::uint64_t point) {
    const std::scoped_lock lock(mutex);
    return completed >= point;
  }

  void wait_for(std::uint64_t point) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return completed >= point; });
  }

  void serve() {
    std::unique_lock lock(mutex);
    while (changed.wait(lock, [&] { return is_destroyed || !queue.empty(); }), !queue.empty()) {
      const std::function<void()> work = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      work();
      lock.lock();
      ++completed;
      changed.notify_all();
    }
  }

  int gpu = 0;
  std::unique_ptr<CUgraph_st> capture;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> queue;
  std::uint64_t enqueued = 0;
  std::uint64_t completed = 0;
  bool is_destroyed = false;
};
