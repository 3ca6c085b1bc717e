#pragma once

#include <allsync/engine/host/library_memory.hpp>
#include <allsync/engine/host/path.hpp>
#include <allsync/engine/host/segment.hpp>
#include <allsync/engine/host/witness.hpp>

#include <atomic>
#include <memory>
#include <vector>

namespace allsync::host {

class group;

/// What one rank's groups have in common: its world and all that was split from it.
struct family {
  std::shared_ptr<segment_source> segments; ///< Null where shared memory is turned off.
  std::vector<int> hosts;                   ///< For each rank of the world, the first rank on its host.
  std::unique_ptr<witness> record;
  int trace_row; ///< This rank in the whole job, of which the world may be a part.
  bool may_spin = true;
  /// Makes the path of a group that needs messages. Programs without an engine that has any do not compile it.
  std::unique_ptr<path> (*connect)(const group& team, detail::lookout& watch,
                                   std::shared_ptr<segment> board_memory) = nullptr;
  std::shared_ptr<std::atomic<bool>> has_spent_group = std::make_shared<std::atomic<bool>>(false);
  std::shared_ptr<library_memory> library = std::make_shared<library_memory>();
};

} // namespace allsync::host
