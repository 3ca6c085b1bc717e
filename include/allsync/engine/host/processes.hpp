#pragma once

#include <allsync/engine/host/distant_witness.hpp>
#include <allsync/engine/host/group.hpp>
#include <allsync/engine/host/message_path.hpp>
#include <allsync/engine/host/posix_segment.hpp>
#include <allsync/engine/host/setup.hpp>

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

// Starts a world whose ranks are processes.
namespace allsync::host {

/// What a rank tells the others at start-up.
struct introduction {
  std::uint64_t host_key;
  std::int64_t time; ///< The first rank's tells this world from earlier ones.
  cpu_set_t cores;
};

[[gnu::cold]] inline introduction introduce(std::uint64_t host_key) {
  introduction mine{host_key, std::chrono::system_clock::now().time_since_epoch().count(), {}};
  if (sched_getaffinity(0, sizeof mine.cores, &mine.cores) != 0) {
    std::memset(&mine.cores, 0xff, sizeof mine.cores); // it fails where there are more cores than the set can hold
  }
  return mine;
}

/// Whether a host's ranks may run on as many cores as there are of them. Launchers bind ranks and containers limit
/// them, so neither one rank's cores nor the machine's would tell.
[[gnu::cold]] inline bool has_a_core_each(std::span<introduction> all, std::span<const int> neighbours) {
  cpu_set_t cores{};
  for (const int rank : neighbours) {
    CPU_OR(&cores, &cores, &all[rank].cores);
  }
  return static_cast<int>(neighbours.size()) <= CPU_COUNT(&cores);
}

/// Each host is an island if it has a board, and otherwise each rank is.
[[gnu::cold]] inline std::unique_ptr<path> connect_by_messages(const group& team, detail::lookout& watch,
                                                               std::shared_ptr<segment> board_memory) {
  std::vector<int> keys = ranks_below(team.size());
  for (int& key : keys) {
    key = board_memory ? team.host_of(key) : key;
  }
  return std::make_unique<message_path>(*team.messages(), islands(keys), team.rank(), std::move(board_memory), watch);
}

struct process_options {
  std::uint64_t host_key; ///< Equal on the ranks of one host.
  seconds timeout;
  int rank_in_job;
  std::shared_ptr<segment_source> segments = std::make_shared<posix_segments>();
  seconds time_to_answer = std::chrono::milliseconds(300); ///< For other hosts, when an error asks for their calls.
};

/// Collective. Lets the ranks of a host read each other's last calls, and the rest ask for them.
[[gnu::cold]] inline std::unique_ptr<witness> make_witness(group& world, const detail::call& call,
                                                           std::vector<int> neighbours, seconds time_to_answer) {
  std::shared_ptr<segment> journals = share_segment(world, call, world.members().ranks, journal::part_bytes);
  if (journals) {
    journals->seal();
  } else {
    journals = make_heap_segment(journal::part_bytes);
    neighbours = {world.rank()};
  }
  std::unique_ptr<mailbox> mail =
      static_cast<int>(neighbours.size()) < world.size() ? world.messages()->open_mailbox() : nullptr;
  if (mail) {
    return std::make_unique<distant_witness>(journals, std::move(neighbours), world.rank(), std::move(mail),
                                             time_to_answer);
  }
  return std::make_unique<witness>(journals, std::move(neighbours), world.rank());
}

/// The group of all ranks that `messages` connects.
[[gnu::cold]] inline std::shared_ptr<group> start_processes(std::unique_ptr<transport> messages, int rank, int size,
                                                            const process_options& options) {
  constexpr int most_ranks = 32768;
  static_assert(most_ranks * message_path::tiny_bytes <= note_exchange::most_bytes);
  if (size > most_ranks) {
    throw error(detail::text({"allsync: a communicator has at most ", most_ranks, " ranks, and this one has ", size}));
  }
  const detail::call call{"start-up"};
  auto relatives = std::make_shared<family>(
      family{options.segments, ranks_below(size),
             std::make_unique<witness>(make_heap_segment(journal::part_bytes), std::vector{rank}, rank),
             options.rank_in_job, false, connect_by_messages});
  auto world = std::make_shared<checked_group>(relatives, membership{"the world", ranks_below(size), rank},
                                               std::make_shared<detail::timeout_setting>(options.timeout),
                                               std::move(messages), nullptr);

  std::vector<introduction> all = world->share(call, introduce(options.host_key));
  std::map<std::uint64_t, int> first_on;
  std::vector<int> neighbours;
  for (int peer = 0; peer < size; ++peer) {
    relatives->hosts[peer] = first_on.try_emplace(all[peer].host_key, peer).first->second;
    if (all[peer].host_key == options.host_key) {
      neighbours.push_back(peer);
    }
  }
  relatives->may_spin = has_a_core_each(all, neighbours);
  world->set_id(static_cast<std::uint64_t>(all.front().time) | 1);
  world->fail_together(call, [&] { start_trace(rank == neighbours.front()); });
  join_trace(options.rank_in_job);
  relatives->record = make_witness(*world, call, std::move(neighbours), options.time_to_answer);
  world->meet_in(share_segment(*world, call, world->members().ranks, board::part_bytes));
  log_start(*world);
  return world;
}

} // namespace allsync::host
