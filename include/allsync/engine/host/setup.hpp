#pragma once

#include <allsync/engine/host/checked_group.hpp>
#include <allsync/engine/host/heap_segment.hpp>
#include <allsync/engine/host/share_segment.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

// The collective steps that make groups and allocate.
namespace allsync::host {

/// Called for each rank as its world starts. One rank on each host `leads`, and empties the file.
[[gnu::cold]] inline void start_trace(bool leads) {
  if (!detail::settings::get().trace_file.empty()) {
    detail::trace_file::instance().begin(leads);
  }
}

/// Once every leader has started the trace.
[[gnu::cold]] inline void join_trace(int rank) {
  if (!detail::settings::get().trace_file.empty()) {
    detail::trace_file::instance().add_row(rank);
  }
}

[[gnu::cold]] inline void log_start(const group& team) {
  if (const membership& members = team.members();
      detail::settings::get().log != detail::log_level::off && members.rank == 0) {
    std::vector<std::string> hosts;
    for (int member = 0; member < team.size(); ++member) {
      hosts.push_back(detail::text({team.host_of(member)}));
    }
    const std::vector<std::string_view> views(hosts.begin(), hosts.end());
    detail::log_line(members.ranks.front(),
                     detail::text({detail::printable(members.name), ": ",
                                   detail::who_has_what(members.ranks, views, " on host ", " on host "),
                                   "; path: ", team.path_name(false),
                                   team.relatives()->may_spin ? "" : "; this host has fewer cores than ranks"}));
  }
}

/// Collective. Ranks of equal color form a group, in their present order; a negative color gets null.
[[gnu::cold]] inline std::shared_ptr<group> split(group& parent, int color, std::string_view name) {
  const detail::call call{"split"};
  const std::vector<int> colors = parent.share(call, color);
  std::vector<int> team;
  membership members{std::string(name), {}, 0, parent.fresh_id()};
  for (int member = 0; member < parent.size() && color >= 0; ++member) {
    if (colors[member] == color) {
      members.rank += member < parent.rank() ? 1 : 0;
      members.ranks.push_back(parent.members().ranks[member]);
      team.push_back(member);
    }
  }
  std::unique_ptr<transport> messages;
  if (parent.messages() != nullptr) {
    parent.guard(call, [&] { messages = parent.messages()->split(color, *parent.timeout()); });
  }
  std::shared_ptr<segment> memory = share_segment(parent, call, team, board::part_bytes);
  if (color < 0) {
    return nullptr;
  }
  if (!memory && !messages) {
    throw error(parent.context(call) + "out of memory");
  }
  auto part = std::make_shared<checked_group>(parent.relatives(), std::move(members),
                                              std::make_shared<detail::timeout_setting>(parent.timeout()),
                                              std::move(messages), std::move(memory));
  log_start(*part);
  return part;
}

/// The group of this rank alone. It needs no other rank.
[[gnu::cold]] inline std::shared_ptr<group> split_off_self(const group& parent) {
  return std::make_shared<checked_group>(
      parent.relatives(), membership{"a group of one", {parent.members().ranks[parent.rank()]}, 0, 2},
      std::make_shared<detail::timeout_setting>(parent.timeout()), nullptr, make_heap_segment(board::part_bytes));
}

/// Zeroed memory of this rank's own, or null if there is too little.
inline std::shared_ptr<std::byte> try_allocate_zeroed(std::size_t bytes) {
  auto memory = try_allocate_pages(bytes);
  if (memory) {
    std::memset(memory.get(), 0, bytes);
  }
  return memory;
}

/// Collective. Zeroed memory that the group's ranks on a host reach directly, or ordinary memory where they cannot.
[[gnu::cold]] inline std::shared_ptr<std::byte> allocate(group& team, const detail::call& call, std::size_t bytes) {
  if (team.has_board() && team.size() > 1) {
    const std::size_t part_bytes = detail::round_up(std::max<std::size_t>(bytes, 1), page_size);
    if (auto memory = share_segment(team, call, ranks_below(team.size()), part_bytes)) {
      memory->seal();
      return team.relatives()->library->adopt(std::move(memory), team.local_rank() * part_bytes);
    }
  }
  auto memory = try_allocate_zeroed(bytes);
  team.fail_together<error>(call, memory ? "" : detail::text({"out of memory for ", bytes, " bytes"}));
  return memory;
}

} // namespace allsync::host
