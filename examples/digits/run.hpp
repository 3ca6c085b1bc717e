#pragma once

#include "dataset.hpp"

#include <allsync/engine/host/communicator.hpp>

#include <filesystem>

namespace digits {

struct run_options {
  std::filesystem::path layout; ///< Without one, the ranks take the tasks in turn.
  std::filesystem::path folder; ///< For the checkpoint, the log and the final models. Without one, nothing is written.
  int stop_at = 0;              ///< The step to stop after, if not the last.
};

/// The fewest ranks that give each task its share.
int least_ranks(const std::filesystem::path& layout);

void run(const allsync::host::communicator& world, const dataset& data, const run_options& options);

} // namespace digits
