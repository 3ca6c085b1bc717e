#pragma once

#include <allsync/engine/host/await.hpp>
#include <allsync/engine/host/heap_segment.hpp>
#include <allsync/engine/host/transport.hpp>
#include <allsync/engine/mpi/mailbox.hpp>

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace allsync::mpi {

/// Tests a request a few times. MPI moves data only while it is called, so a rank that paused after each test would
/// slow a transfer that is under way.
inline bool finishes_soon(MPI_Request& request, int& status, int tests = 16) {
  int is_done = 0;
  for (int test = 0; test < tests && is_done == 0 && status == MPI_SUCCESS; ++test) {
    status = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  }
  return is_done != 0 || status != MPI_SUCCESS;
}

/// Point-to-point messages on a communicator of our own, which the program's traffic cannot meet. Unlike MPI's
/// collectives, they tell which rank a wait is for.
class transport final : public host::transport {
public:
  /// Takes over `comm`.
  explicit transport(MPI_Comm comm) : comm_(std::make_shared<owned_comm>(comm)) {}

  MPI_Comm native() const { return comm_->get(); }

  /// Made on first use: a group that meets in shared memory never needs it.
  std::byte* buffer() override {
    if (!buffer_) {
      buffer_ = host::allocate_pages(buffer_bytes);
    }
    return buffer_.get();
  }

  void start(int lane, std::span<const message> sent, std::span<const message> received,
             detail::lookout& /*watch*/) override {
    require_running();
    const auto post = [&](std::span<const message> messages, auto function, const char* name) {
      for (const auto& [peer, bytes] : messages) {
        check(function(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, owned_comm::data_tag, native(),
                       &lanes_[lane].emplace_back(transfer{MPI_REQUEST_NULL, peer}).request),
              name);
      }
    };
    post(received, MPI_Irecv, "MPI_Irecv");
    post(sent, MPI_Isend, "MPI_Isend");
  }

  void finish(int lane, detail::lookout& watch) override {
    for (transfer& next : lanes_[lane]) {
      int status = MPI_SUCCESS;
      int tests = watch.may_spin() ? 256 : 16; // yielding would add a thirtieth to the time of a small message
      if (!host::await(watch, next.peer,
                       [&] { return finishes_soon(next.request, status, std::exchange(tests, 16)); })) {
        throw detail::wait_failure{detail::wait_failure::cause::timeout, missing(lanes_[lane])};
      }
      if (status != MPI_SUCCESS) [[unlikely]] {
        throw_failure(status, next.peer);
      }
    }
    lanes_[lane].clear();
  }

  std::unique_ptr<host::transport> split(int color, const detail::timeout_setting& /*timeout*/) override {
    require_running();
    MPI_Comm part = MPI_COMM_NULL;
    check(MPI_Comm_split(native(), color < 0 ? MPI_UNDEFINED : color, 0, &part), "MPI_Comm_split");
    return color < 0 ? nullptr : std::make_unique<transport>(part);
  }

  std::unique_ptr<host::mailbox> open_mailbox() override { return std::make_unique<mailbox>(comm_); }
  void make_progress() override { static_cast<void>(comm_->has_letter()); }
  bool allows_threads() const override { return allows_any_thread(); }

  void abandon(const char* reason) override {
    comm_->keep();
    job_state::instance().record_failure(reason, buffer_);
  }

private:
  struct transfer {
    MPI_Request request;
    int peer;
  };

  [[gnu::cold]] static std::vector<int> missing(std::span<transfer> transfers) {
    std::vector<int> peers;
    for (transfer& late : transfers) {
      if (int status = MPI_SUCCESS;
          peers.empty() ? late.request != MPI_REQUEST_NULL : !finishes_soon(late.request, status)) {
        peers.push_back(late.peer);
      }
    }
    std::sort(peers.begin(), peers.end());
    peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
    return peers;
  }

  [[noreturn, gnu::cold]] static void throw_failure(int status, int peer) {
    using cause = detail::wait_failure::cause;
    int kind = MPI_SUCCESS;
    MPI_Error_class(status, &kind);
    throw detail::wait_failure{kind == MPI_ERR_TRUNCATE ? cause::out_of_step : cause::peer_gone,
                               {peer},
                               kind == MPI_ERR_TRUNCATE ? "" : describe_status(status)};
  }

  std::shared_ptr<owned_comm> comm_;
  std::shared_ptr<std::byte> buffer_;
  std::array<std::vector<transfer>, lanes> lanes_;
};

} // namespace allsync::mpi
