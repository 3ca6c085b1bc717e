#pragma once

#include <allsync/engine/host/await.hpp>
#include <allsync/engine/host/processes.hpp>
#include <allsync/engine/host/transport.hpp>
#include <allsync/engine/nccl/link.hpp>
#include <allsync/engine/nccl/start.hpp>

#include <unistd.h>

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace allsync::nccl {

/// Carries a host group's messages where there is no MPI. It has a communicator and a stream of its own, so that
/// comparing a call never waits for the user's work on the GPU.
class transport final : public host::transport {
public:
  /// Non-blocking, so that every wait can be timed, and on one thread block, since its messages are small.
  static ncclConfig_t config() {
    ncclConfig_t settings = NCCL_CONFIG_INITIALIZER;
    settings.blocking = 0;
    settings.minCTAs = settings.maxCTAs = 1;
    return settings;
  }

  /// Takes over `comm`.
  explicit transport(ncclComm_t comm) : connection_(std::make_shared<link>(comm, link::ownership::owned)) {}

  std::byte* buffer() override { return buffer_.get(); }

  void start(int /*lane*/, std::span<const message> sent, std::span<const message> received,
             detail::lookout& watch) override {
    if (sent.empty() && received.empty()) {
      return;
    }
    run(watch.time_limit(), [&](const queue& calls) {
      calls.grouped([&] {
        for (const auto& [peer, bytes] : sent) {
          calls.send(bytes.data(), bytes.size(), peer);
        }
        for (const auto& [peer, bytes] : received) {
          calls.receive(bytes.data(), bytes.size(), peer);
        }
      });
      cudaError_t status = cudaSuccess;
      const auto is_done = [&] {
        wait_until_enqueued(calls.comm, "a message between ranks", watch.time_limit());
        return (status = cudaStreamQuery(calls.stream)) != cudaErrorNotReady;
      };
      // NCCL does not tell which of several messages is missing.
      const int peer = (received.empty() ? sent : received).front().peer;
      if (!host::await(watch, peer, is_done)) {
        throw detail::wait_failure{detail::wait_failure::cause::timeout,
                                   received.size() == 1 ? std::vector{peer} : std::vector<int>{}};
      }
      check(status, "cudaStreamQuery");
    });
  }

  void finish(int /*lane*/, detail::lookout& /*watch*/) override {}

  bool needs_exact_sizes() const override { return true; }

  std::unique_ptr<host::transport> split(int color, const detail::timeout_setting& timeout) override {
    std::unique_ptr<host::transport> part;
    run(timeout, [&](const queue& calls) {
      if (ncclComm_t comm = split_comm(calls, color, nullptr)) {
        part = std::make_unique<transport>(comm);
      }
    });
    return part;
  }

  void abandon(const char* /*reason*/) override { connection_->stop(); }

private:
  template <class Work>
  void run(const detail::timeout_setting& timeout, Work work) {
    const on_gpu current(connection_->gpu());
    const beside_capture allowed;
    const link::use in_use(*connection_);
    const auto require_running = [&] {
      if (!in_use) {
        throw detail::wait_failure{detail::wait_failure::cause::peer_gone};
      }
    };
    require_running();
    work(queue{connection_->get(), stream_.get(), &timeout});
    require_running(); // a stopped transfer ends too, without its data
  }

  std::shared_ptr<link> connection_;
  owned_stream stream_ = make_stream();
  memory buffer_ = allocate_pinned(buffer_bytes);
};

/// Collective. A host group over `comm`, which it takes over. Ranks on one host still meet in shared memory.
[[gnu::cold]] inline std::shared_ptr<host::group> start_control(ncclComm_t comm, seconds timeout) {
  const place own = place_in(comm);
  std::array<char, 256> host_name{};
  gethostname(host_name.data(), host_name.size() - 1);
  return host::start_processes(std::make_unique<transport>(comm), own.rank, own.size,
                               {detail::digest_of(host_name.data() + declared_host()), timeout, own.rank});
}

} // namespace allsync::nccl
