#pragma once

// Threads as ranks on several hosts, with a network that counts what crosses it. It runs the code that MPI ranks run,
// under the sanitizers and at sizes that no launcher here could start.

#include <allsync/engine/host/await.hpp>
#include <allsync/engine/host/processes.hpp>
#include <allsync/engine/threads/run.hpp>

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace test {

class network {
public:
  using parcel = std::vector<std::byte>;

  /// What one rank has sent to other hosts.
  struct traffic {
    std::size_t messages = 0;
    std::size_t bytes = 0;
    traffic operator-(const traffic& earlier) const { return {messages - earlier.messages, bytes - earlier.bytes}; }
  };

  allsync::seconds time_to_answer = std::chrono::milliseconds(300);

  explicit network(std::vector<int> hosts) : hosts_(std::move(hosts)), ports_(hosts_.size()) {}

  traffic sent_by(int rank) const { return ports_[rank].sent; }
  void cut() { is_cut_ = true; }

  /// Runs `body` on a thread for each rank, and rethrows the first exception.
  void run(const std::function<void(allsync::host::communicator&)>& body) {
    const int size = static_cast<int>(hosts_.size());
    const auto segments = std::make_shared<allsync::threads::segments>();
    allsync::threads::root_cause failure;
    std::vector<std::thread> threads;
    for (int rank = 0; rank < size; ++rank) {
      threads.emplace_back([&, rank] {
        try {
          allsync::host::communicator world(allsync::host::start_processes(
              std::make_unique<link>(*this, allsync::detail::digest_of("world"), allsync::host::ranks_below(size),
                                     rank),
              rank, size,
              {static_cast<std::uint64_t>(hosts_[rank]), std::chrono::minutes(2), rank, segments, time_to_answer}));
          body(world);
        } catch (...) {
          failure.consider_current();
        }
      });
    }
    for (std::thread& thread : threads) {
      thread.join();
    }
    failure.rethrow();
  }

private:
  using channel = std::pair<std::uint64_t, int>; ///< A group, and the sender's rank in the world.
  static constexpr channel letters{0, 0};

  struct port {
    std::mutex mutex;
    std::map<channel, std::deque<parcel>> arrived;
    traffic sent;
  };

  void send(int from, int to, channel on, std::span<const std::byte> bytes) {
    if (hosts_[from] != hosts_[to]) {
      if (is_cut_) {
        return;
      }
      const std::scoped_lock lock(ports_[from].mutex);
      ports_[from].sent = {ports_[from].sent.messages + 1, ports_[from].sent.bytes + bytes.size()};
    }
    const std::scoped_lock lock(ports_[to].mutex);
    ports_[to].arrived[on].emplace_back(bytes.begin(), bytes.end());
  }

  bool receive(int rank, channel on, std::span<std::byte> bytes) {
    const std::scoped_lock lock(ports_[rank].mutex);
    const auto found = ports_[rank].arrived.find(on);
    if (found == ports_[rank].arrived.end()) {
      return false;
    }
    std::memcpy(bytes.data(), found->second.front().data(), std::min(bytes.size(), found->second.front().size()));
    found->second.pop_front();
    if (found->second.empty()) {
      ports_[rank].arrived.erase(found);
    }
    return true;
  }

  struct post_office final : allsync::host::mailbox {
    post_office(network& on, int own) : net(&on), self(own) {}
    void send(int rank, std::span<const std::byte> letter) override { net->send(self, rank, letters, letter); }
    bool receive(std::span<std::byte> letter) override { return net->receive(self, letters, letter); }
    network* net;
    int self;
  };

  class link final : public allsync::host::transport {
  public:
    link(network& net, std::uint64_t id, std::vector<int> ranks, int self)
        : net_(&net), id_(id), ranks_(std::move(ranks)), self_(self) {}

    std::byte* buffer() override { return buffer_.get(); }

    void start(int lane, std::span<const message> sent, std::span<const message> received,
               allsync::detail::lookout& /*watch*/) override {
      for (const auto& [peer, bytes] : sent) {
        net_->send(self_, ranks_[peer], {id_, self_}, bytes);
      }
      awaited_[lane] = received;
    }

    void finish(int lane, allsync::detail::lookout& watch) override {
      for (const message& next : awaited_[lane]) {
        if (!allsync::host::await(watch, next.peer, [&] {
              return net_->receive(self_, {id_, ranks_[next.peer]}, next.bytes);
            })) {
          throw allsync::detail::wait_failure{allsync::detail::wait_failure::cause::timeout, {next.peer}};
        }
      }
    }

    std::unique_ptr<transport> split(int color, const allsync::detail::timeout_setting& timeout) override {
      const std::uint64_t id = allsync::detail::mix(id_, ++splits_);
      std::unique_lock lock(net_->splits_mutex_);
      std::map<int, int>& colors = net_->splits_[id];
      colors[self_] = color;
      for (allsync::detail::waiter pace(timeout, false); colors.size() < ranks_.size(); lock.lock()) {
        lock.unlock();
        pace.pause();
      }
      std::vector<int> ranks;
      std::copy_if(ranks_.begin(), ranks_.end(), std::back_inserter(ranks),
                   [&](int rank) { return colors[rank] == color; });
      return color < 0 ? nullptr : std::make_unique<link>(*net_, allsync::detail::mix(id, color), ranks, self_);
    }

    std::unique_ptr<allsync::host::mailbox> open_mailbox() override {
      return std::make_unique<post_office>(*net_, self_);
    }
    void abandon(const char* /*reason*/) override {}

  private:
    network* net_;
    std::uint64_t id_;
    std::vector<int> ranks_;
    int self_;
    std::uint64_t splits_ = 0;
    std::shared_ptr<std::byte> buffer_ = allsync::host::allocate_pages(buffer_bytes);
    std::array<std::span<const message>, lanes> awaited_;
  };

  std::vector<int> hosts_;
  std::deque<port> ports_;
  std::atomic<bool> is_cut_{false};
  std::mutex splits_mutex_;
  std::map<std::uint64_t, std::map<int, int>> splits_; ///< Each rank's color, in each split.
};

} // namespace test
