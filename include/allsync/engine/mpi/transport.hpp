#pragma once

#include <allsync/engine/host/heap_segment.hpp>
#include <allsync/engine/host/transport.hpp>
#include <allsync/engine/mpi/job_state.hpp>
#include <allsync/engine/mpi/status.hpp>
#include <allsync/engine/waiter.hpp>

#include <mpi.h>

#include <atomic>
#include <cstddef>
#include <cstring>
#include <memory>

namespace allsync::mpi {

/// Waits for a non-blocking call. After a timeout the request stays in flight, since MPI cannot cancel a collective.
inline void wait(MPI_Request& request, const detail::timeout_setting& timeout) {
  // MPI moves data only while it is called, so a sleeping rank would slow a transfer that is under way.
  constexpr int tests_between_pauses = 16;
  detail::waiter pace(timeout, false);
  do {
    for (int test = 0; test < tests_between_pauses; ++test) {
      int is_done = 0;
      check(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), "MPI_Test");
      if (is_done != 0) {
        return;
      }
    }
  } while (pace.pause() != detail::waiter::phase::expired);
  throw detail::wait_failure{detail::wait_failure::cause::timeout};
}

/// Non-blocking MPI collectives on a communicator of our own, which the program's traffic cannot meet.
class transport final : public host::transport {
public:
  /// Takes over `comm`.
  explicit transport(MPI_Comm comm) : comm_(comm) {
    check(MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  }
  transport(const transport&) = delete;
  transport& operator=(const transport&) = delete;

  ~transport() override {
    if (!is_abandoned_ && !is_finalized()) {
      MPI_Comm_free(&comm_); // collective in name only: Open MPI and MPICH do not wait in it
    }
  }

  MPI_Comm native() const { return comm_; }

  std::byte* outbox() override { return buffers(); }
  std::byte* inbox() override { return buffers() + buffer_bytes; }

  void allgather(std::size_t bytes, const detail::timeout_setting& timeout) override {
    const int count = static_cast<int>(bytes);
    run("MPI_Iallgather", timeout, MPI_Iallgather, outbox(), count, MPI_BYTE, inbox(), count, MPI_BYTE);
  }

  void broadcast(std::size_t bytes, int root, const detail::timeout_setting& timeout) override {
    run("MPI_Ibcast", timeout, MPI_Ibcast, outbox(), static_cast<int>(bytes), MPI_BYTE, root);
  }

  void all_to_all(const parcels& sent, const parcels& received, const detail::timeout_setting& timeout) override {
    run("MPI_Ialltoallv", timeout, MPI_Ialltoallv, sent.buffer, sent.sizes.data(), sent.offsets.data(), MPI_BYTE,
        received.buffer, received.sizes.data(), received.offsets.data(), MPI_BYTE);
  }

  std::unique_ptr<host::transport> split(int color, const detail::timeout_setting& /*timeout*/) override {
    require_running();
    MPI_Comm part = MPI_COMM_NULL;
    check(MPI_Comm_split(comm_, color < 0 ? MPI_UNDEFINED : color, 0, &part), "MPI_Comm_split");
    return color < 0 ? nullptr : std::make_unique<transport>(part);
  }

  void make_progress() override {
    int found = 0;
    if (may_call_mpi()) {
      check(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm_, &found, MPI_STATUS_IGNORE), "MPI_Iprobe");
    }
  }

  bool allows_threads() const override {
    int level = MPI_THREAD_SINGLE;
    return !is_finalized() && MPI_Query_thread(&level) == MPI_SUCCESS && level == MPI_THREAD_MULTIPLE;
  }

  void abandon(const char* reason) override {
    is_abandoned_ = true;
    job_state::instance().record_failure(reason, buffers_);
  }

private:
  bool may_call_mpi() const {
    int is_main = 0;
    return allows_threads() || (!is_finalized() && MPI_Is_thread_main(&is_main) == MPI_SUCCESS && is_main != 0);
  }

  /// Made on first use: a group that meets in shared memory never needs them.
  std::byte* buffers() {
    if (!buffers_) {
      buffers_ = host::allocate_pages(2 * buffer_bytes);
      std::memset(buffers_.get(), 0, host::page_size);
    }
    return buffers_.get();
  }

  template <class Start, class... Arguments>
  void run(const char* name, const detail::timeout_setting& timeout, Start start, Arguments... arguments) {
    require_running();
    MPI_Request request = MPI_REQUEST_NULL;
    check(start(arguments..., comm_, &request), name);
    wait(request, timeout);
  }

  MPI_Comm comm_;
  std::shared_ptr<std::byte> buffers_;
  std::atomic<bool> is_abandoned_{false};
};

} // namespace allsync::mpi
