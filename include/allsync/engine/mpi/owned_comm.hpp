#pragma once

#include <allsync/engine/mpi/status.hpp>

#include <mpi.h>

#include <atomic>

namespace allsync::mpi {

/// An `MPI_Comm` of our own. It may outlive MPI, and ranks may drop theirs in any order.
class owned_comm {
public:
  static constexpr int data_tag = 0;
  static constexpr int letter_tag = 1;

  explicit owned_comm(MPI_Comm comm) : comm_(comm) {
    check(MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  }
  owned_comm(const owned_comm&) = delete;
  owned_comm& operator=(const owned_comm&) = delete;

  ~owned_comm() {
    if (!is_kept_ && !is_finalized()) {
      MPI_Comm_free(&comm_); // collective in name only: Open MPI and MPICH do not wait in it
    }
  }

  MPI_Comm get() const { return comm_; }

  /// Messages may be left in flight, which a later communicator in its place would receive.
  void keep() { is_kept_ = true; }

  /// Any thread may ask. It also lets MPI move whatever is under way.
  bool has_letter() const {
    int is_found = 0;
    return may_call_mpi() &&
           MPI_Iprobe(MPI_ANY_SOURCE, letter_tag, comm_, &is_found, MPI_STATUS_IGNORE) == MPI_SUCCESS && is_found != 0;
  }

private:
  MPI_Comm comm_;
  std::atomic<bool> is_kept_{false};
};

} // namespace allsync::mpi
