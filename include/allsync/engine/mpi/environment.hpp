#pragma once

#include <allsync/engine/mpi/job_state.hpp>
#include <allsync/engine/mpi/status.hpp>

#include <mpi.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <thread>
#include <utility>

namespace allsync::mpi {

/// Throws if a launcher started this process as one of several but MPI sees it alone. Each process would then train a
/// model of its own, and nothing would say so.
inline void require_one_world() {
  int size = 0;
  check(MPI_Comm_size(MPI_COMM_WORLD, &size), "MPI_Comm_size");
  // SLURM_NTASKS is no evidence: a batch script has it too, and may run one process on purpose.
  const bool from_torchrun = std::getenv("TORCHELASTIC_RUN_ID") != nullptr;
  for (const char* variable :
       {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", from_torchrun ? "WORLD_SIZE" : "SLURM_STEP_NUM_TASKS"}) {
    const char* value = std::getenv(variable);
    if (size == 1 && value != nullptr && std::strtol(value, nullptr, 10) > 1) {
      throw error(detail::text({"allsync: the launcher started several processes (", variable, "=",
                                detail::printable(value), "), but MPI's world has one rank. ",
                                "Use the mpirun of the MPI that this program was built with, or srun --mpi=pmix"}));
    }
  }
}

/// Starts MPI and ends it, unless the program has started it already.
class environment {
public:
  environment() : environment(nullptr, nullptr) {}
  environment(int& argc, char**& argv) : environment(&argc, &argv) {}
  environment(const environment&) = delete;
  environment& operator=(const environment&) = delete;

  ~environment() {
    job_state::instance().world.reset(); // peers that still wait for this rank learn that it has left
    if (!owns_mpi_) {
      return;
    }
    // While an exception unwinds, its handler has yet to run, and should get to report it before MPI waits or aborts.
    if (std::uncaught_exceptions() == 0 || std::atexit(end) != 0) {
      end();
    }
  }

  bool owns_mpi() const { return owns_mpi_; }

private:
  environment(int* argc, char*** argv) : owns_mpi_(!is_started()) {
    if (owns_mpi_) {
      int granted = 0;
      check(MPI_Init_thread(argc, argv, MPI_THREAD_MULTIPLE, &granted), "MPI_Init_thread");
      job_state::instance().owns_mpi = true;
    }
    require_running();
    require_one_world();
  }

  /// MPI_Finalize waits for every rank, so after a timeout or a dead peer it would hang.
  static void end() {
    if (is_finalized()) {
      return;
    }
    if (const std::string& failure = job_state::instance().failure; !failure.empty()) {
      std::fprintf(stderr, "allsync: aborting the job after this error: %s\n", failure.c_str());
      std::fflush(nullptr);
      // A launcher drops output that it has yet to forward, and the other ranks have their own errors to report.
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
      MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    wait_for_all();
    MPI_Finalize();
  }

  /// Open MPI's launcher can hang if a rank aborts while another is in MPI_Finalize, so none enters before all will.
  static void wait_for_all() {
    const std::shared_ptr<owned_comm> all = std::move(job_state::instance().farewell);
    MPI_Request request = MPI_REQUEST_NULL;
    if (all && MPI_Ibarrier(all->get(), &request) == MPI_SUCCESS) {
      for (int is_done = 0; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && is_done == 0;) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    }
  }

  bool owns_mpi_;
};

} // namespace allsync::mpi
