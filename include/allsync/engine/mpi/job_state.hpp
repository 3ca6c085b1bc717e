#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/engine/mpi/owned_comm.hpp>

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace allsync::mpi {

/// What the environment must know when it ends MPI.
struct job_state {
  std::mutex world_mutex;
  std::shared_ptr<host::group> world; ///< Made by the first call of `world()`.

  bool owns_mpi = false;
  /// All ranks of the job, once they are known to end it through their environments.
  std::shared_ptr<owned_comm> farewell;

  std::mutex failure_mutex;
  std::string failure;                          ///< The first error that spent a communicator.
  std::vector<std::shared_ptr<void>> in_flight; ///< Memory that MPI may still use.

  static job_state& instance() {
    // Never destroyed: exit handlers and the destructors of static communicators use it.
    static auto* const state = new job_state;
    return *state;
  }

  void keep(std::shared_ptr<void> memory) {
    const std::scoped_lock lock(failure_mutex);
    in_flight.push_back(std::move(memory));
  }

  void record_failure(const char* reason, std::shared_ptr<void> memory) {
    keep(std::move(memory));
    const std::scoped_lock lock(failure_mutex);
    if (failure.empty()) {
      failure = reason;
    }
  }
};

} // namespace allsync::mpi
