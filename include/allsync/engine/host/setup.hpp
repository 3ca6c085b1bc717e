#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/engine/host/heap_segment.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

// The collective steps that make groups and shared memory.
namespace allsync::host {

inline std::vector<int> ranks_below(int size) {
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

[[gnu::cold]] inline void warn_of_short_memory(std::size_t bytes) {
  static std::atomic<bool> has_warned{false};
  if (!has_warned.exchange(true)) {
    std::fprintf(stderr,
                 "allsync: warning: could not get %zu KiB of shared memory, so a slower path is used. Make /dev/shm "
                 "larger (docker run --shm-size=8g, or --ipc=host).\n",
                 bytes >> 10);
  }
}

/// Collective over `parent`. Each rank names its own `team`, as ranks of `parent`, and gets a segment with `part_bytes`
/// for each member. A team gets it on all its ranks or on none; so does an empty team, or one that spans hosts.
[[gnu::cold]] inline std::shared_ptr<segment> share_segment(group& parent, const detail::call& call,
                                                            std::span<const int> team, std::size_t part_bytes) {
  segment_source* source = parent.relatives()->segments.get();
  const auto on_this_host = [&](int member) { return parent.host_of(member) == parent.host_of(parent.rank()); };
  const bool is_wanted = source != nullptr && !team.empty() && std::all_of(team.begin(), team.end(), on_this_host);
  const bool leads = is_wanted && team.front() == parent.rank();
  const std::size_t bytes = part_bytes * team.size();

  parent.agree(call); // so that a segment has a name for moments, and not while a late rank is awaited
  std::shared_ptr<segment> memory = leads ? source->create(bytes) : nullptr;
  {
    const auto withdraw = [&](std::shared_ptr<segment>* held) {
      if (*held) {
        source->withdraw((*held)->token());
      }
    };
    const std::unique_ptr<std::shared_ptr<segment>, decltype(withdraw)> name(&memory, withdraw);
    const std::vector<std::uint64_t> tokens = parent.share(call, memory ? memory->token() : 0);
    if (is_wanted && !leads && tokens[team.front()] != 0) {
      memory = source->attach(tokens[team.front()], bytes);
    }
    parent.agree(call);
  }
  const auto index = static_cast<std::size_t>(std::find(team.begin(), team.end(), parent.rank()) - team.begin());
  const char is_claimed = memory && memory->claim(index * part_bytes, part_bytes) ? 1 : 0;
  const std::vector<char> claims = parent.share(call, is_claimed);
  if (std::all_of(team.begin(), team.end(), [&](int member) { return claims[member] != 0; })) {
    return memory;
  }
  if (leads && parent.messages() != nullptr) {
    warn_of_short_memory(bytes);
  }
  return nullptr;
}

/// Collective. Ranks of equal color form a group, in their present order; a negative color gets null.
[[gnu::cold]] inline std::shared_ptr<group> split(group& parent, int color, std::string_view name) {
  const detail::call call{"split"};
  const std::vector<int> colors = parent.share(call, color);
  std::vector<int> team;
  membership members{std::string(name), {}, 0};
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
  return std::make_shared<group>(parent.relatives(), std::move(members),
                                 std::make_shared<detail::timeout_setting>(parent.timeout()), std::move(messages),
                                 std::move(memory));
}

[[gnu::cold]] inline std::shared_ptr<segment> make_heap_board(int ranks) {
  auto memory = std::make_shared<heap_segment>(1, board::part_bytes * ranks);
  if (!memory->claim(0, memory->bytes())) {
    throw std::bad_alloc();
  }
  return memory;
}

/// The group of this rank alone. It needs no other rank.
[[gnu::cold]] inline std::shared_ptr<group> split_off_self(const group& parent) {
  return std::make_shared<group>(
      parent.relatives(), membership{"a group of one", {parent.members().ranks[parent.rank()]}, 0},
      std::make_shared<detail::timeout_setting>(parent.timeout()), nullptr, make_heap_board(1));
}

/// Zeroed memory of this rank's own, or null if there is too little.
inline std::shared_ptr<std::byte> try_allocate_zeroed(std::size_t bytes) {
  auto memory = try_allocate_pages(bytes);
  if (memory) {
    std::memset(memory.get(), 0, bytes);
  }
  return memory;
}

/// Collective. Zeroed memory that the group's ranks reach directly, or ordinary memory where they cannot.
[[gnu::cold]] inline std::shared_ptr<std::byte> allocate(group& team, const detail::call& call, std::size_t bytes) {
  if (team.shares_memory() && team.size() > 1) {
    const std::size_t part_bytes = detail::round_up(std::max<std::size_t>(bytes, 1), page_size);
    if (auto memory = share_segment(team, call, ranks_below(team.size()), part_bytes)) {
      memory->seal();
      return team.relatives()->library->adopt(std::move(memory), team.rank() * part_bytes);
    }
  }
  auto memory = try_allocate_zeroed(bytes);
  team.fail_together<error>(call, memory ? "" : detail::text({"out of memory for ", bytes, " bytes"}));
  return memory;
}

} // namespace allsync::host
