#pragma once

#include <allsync/engine/nccl/status.hpp>
#include <allsync/engine/waiter.hpp>

#include <cstddef>

namespace allsync::nccl {

/// A non-blocking communicator returns before it has enqueued anything; this waits until it has.
[[gnu::cold]] inline void wait_until_enqueued(ncclComm_t comm, const char* function,
                                              const detail::timeout_setting& timeout) {
  detail::waiter pace(timeout, false);
  ncclResult_t status = ncclInProgress;
  while (check(ncclCommGetAsyncError(comm, &status), "ncclCommGetAsyncError"), status == ncclInProgress) {
    if (pace.pause() == detail::waiter::phase::expired) {
      throw detail::wait_failure{detail::wait_failure::cause::timeout};
    }
  }
  check(status, function);
}

/// A communicator with the stream that its calls go to.
struct queue {
  ncclComm_t comm;
  cudaStream_t stream;
  const detail::timeout_setting* timeout;

  void check(ncclResult_t status, const char* function) const {
    if (status == ncclInProgress) [[unlikely]] {
      wait_until_enqueued(comm, function, *timeout);
    } else {
      nccl::check(status, function);
    }
  }

  /// Launches the calls that `enqueue` makes as one.
  template <class Enqueue>
  void grouped(Enqueue enqueue) const {
    check(ncclGroupStart(), "ncclGroupStart");
    try {
      enqueue();
    } catch (...) {
      ncclGroupEnd(); // it repeats the error, and leaves the thread outside the group
      throw;
    }
    check(ncclGroupEnd(), "ncclGroupEnd");
  }

  void send(const std::byte* data, std::size_t bytes, int peer) const {
    if (bytes > 0) {
      check(ncclSend(data, bytes, ncclUint8, peer, comm, stream), "ncclSend");
    }
  }

  void receive(std::byte* data, std::size_t bytes, int peer) const {
    if (bytes > 0) {
      check(ncclRecv(data, bytes, ncclUint8, peer, comm, stream), "ncclRecv");
    }
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) const {
    if (bytes > 0 && to != from) {
      nccl::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
    }
  }
};

} // namespace allsync::nccl
