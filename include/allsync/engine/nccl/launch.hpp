#pragma once

#include <allsync/tensor/error.hpp>
#include <allsync/tensor/text.hpp>

#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

namespace allsync::nccl {

/// This process's place in its job.
struct launch {
  int rank = 0;
  int size = 1;
  int local_rank = 0;

  /// From the variables that torchrun, mpirun or srun sets, in that order, since the first two may run inside the last.
  /// Without any, the process is a job of one rank.
  static launch from_environment() {
    // The variable that shows the launcher, and those with the rank, the size and the local rank.
    constexpr std::array<std::array<const char*, 4>, 4> launchers{{
        {"WORLD_SIZE", "RANK", "WORLD_SIZE", "LOCAL_RANK"},
        {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
        {"MPI_LOCALRANKID", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
        {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
    }};
    for (const auto& [sign, rank_name, size_name, local_name] : launchers) {
      if (std::getenv(sign) != nullptr) {
        const launch found{number_in(rank_name), number_in(size_name), number_in(local_name)};
        if (found.rank >= found.size) {
          throw error(
              detail::text({"allsync: ", rank_name, " is ", found.rank, ", but ", size_name, " is ", found.size}));
        }
        return found;
      }
    }
    return {};
  }

private:
  static int number_in(const char* variable) {
    const char* value = std::getenv(variable);
    const std::string_view digits = value != nullptr ? value : "";
    int number = -1;
    if (std::from_chars(digits.begin(), digits.end(), number).ptr != digits.end() || number < 0) {
      throw error(detail::text({"allsync: the launcher's variable ", variable, " should be a number, and is ",
                                value != nullptr ? detail::quote(digits) : "not set"}));
    }
    return number;
  }
};

} // namespace allsync::nccl
