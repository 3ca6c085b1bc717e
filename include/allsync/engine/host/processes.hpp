#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/engine/host/posix_segment.hpp>
#include <allsync/engine/host/setup.hpp>

#include <sched.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

// Starts a world whose ranks are processes.
namespace allsync::host {

/// Collective. Whether this host's ranks may run on as many cores as there are of them. Launchers bind ranks and
/// containers limit them, so neither one rank's cores nor the machine's would tell.
[[gnu::cold]] inline bool has_a_core_each(group& world, const detail::call& call) {
  cpu_set_t cores{};
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) {
    std::memset(&cores, 0xff, sizeof cores); // it fails where there are more cores than the set can hold
  }
  struct named_set { // nvcc crashes on a vector of the unnamed struct
    cpu_set_t cores;
  };
  std::vector<named_set> all = world.share(call, named_set{cores});
  int neighbours = 0;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (world.host_of(rank) == world.host_of(world.rank())) {
      CPU_OR(&cores, &cores, &all[rank].cores);
      ++neighbours;
    }
  }
  return neighbours <= CPU_COUNT(&cores);
}

/// The group of all ranks that `messages` connects. `host_key` is equal on the ranks of one host.
[[gnu::cold]] inline std::shared_ptr<group> start_processes(std::unique_ptr<transport> messages, int rank, int size,
                                                            std::uint64_t host_key, bool may_share_memory,
                                                            seconds timeout) {
  constexpr std::size_t most_ranks = transport::buffer_bytes / detail::cache_line;
  if (static_cast<std::size_t>(size) > most_ranks) {
    throw error(detail::text({"allsync: a communicator has at most ", most_ranks, " ranks, and this one has ", size}));
  }
  const detail::call call{"start-up"};
  auto relatives =
      std::make_shared<family>(family{may_share_memory ? std::make_shared<posix_segments>() : nullptr, {}});
  auto world =
      std::make_shared<group>(relatives, membership{"the world", ranks_below(size), rank},
                              std::make_shared<detail::timeout_setting>(timeout), std::move(messages), nullptr);
  const std::vector<std::uint64_t> keys = world->share(call, host_key);
  for (const std::uint64_t key : keys) {
    relatives->hosts.push_back(static_cast<int>(std::find(keys.begin(), keys.end(), key) - keys.begin()));
  }
  relatives->may_spin = has_a_core_each(*world, call);
  if (auto memory = share_segment(*world, call, world->members().ranks, board::part_bytes)) {
    world->meet_in(std::move(memory));
  }
  return world;
}

} // namespace allsync::host
