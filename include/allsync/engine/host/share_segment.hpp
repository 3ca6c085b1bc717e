#pragma once

#include <allsync/engine/host/group.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdio>
#include <memory>
#include <span>
#include <vector>

// How the ranks of a host come to share memory, or agree to do without.
namespace allsync::host {

/// Collective over `parent`. The first of this rank's `neighbours` creates a segment and the others attach. It returns
/// false if any rank of `parent` wanted one and has none.
[[gnu::cold]] inline bool pass_segment(group& parent, const detail::call& call, std::span<const int> neighbours,
                                       std::size_t bytes, naming how, std::shared_ptr<segment>& memory) {
  segment_source* const source = parent.relatives()->segments.get();
  const bool leads = !neighbours.empty() && neighbours.front() == parent.rank();
  memory = leads ? source->create(bytes, how) : nullptr;
  segment_address address = memory ? memory->address() : segment_address{};
  // Every rank that knows the name withdraws it, in case the creator dies.
  const auto withdraw = [&](const segment_address* known) {
    if (known->token != 0) {
      source->withdraw(*known);
    }
  };
  const std::unique_ptr<segment_address, decltype(withdraw)> name(&address, withdraw);
  const std::vector<segment_address> addresses = parent.share(call, address);
  if (!neighbours.empty() && !leads) {
    address = addresses[neighbours.front()];
    memory = address.token != 0 ? source->attach(address, bytes) : nullptr;
  }
  const std::vector<char> lacks = parent.share(call, static_cast<char>(!neighbours.empty() && !memory));
  return std::count(lacks.begin(), lacks.end(), 1) == 0;
}

/// Collective over `parent`. Each rank names its own `team`, as ranks of `parent`, and gets a segment with `part_bytes`
/// for each member on its host. A team gets them on all its ranks or on none; none if each is on a host of its own.
[[gnu::cold]] inline std::shared_ptr<segment> share_segment(group& parent, const detail::call& call,
                                                            std::span<const int> team, std::size_t part_bytes) {
  std::vector<int> neighbours;
  std::vector<int> guests(parent.relatives()->hosts.size());
  bool is_wanted = team.size() == 1;
  for (const int member : team) {
    is_wanted = ++guests[parent.host_of(member)] > 1 || is_wanted;
    if (parent.host_of(member) == parent.host_of(parent.rank())) {
      neighbours.push_back(member);
    }
  }
  if (!is_wanted || !parent.relatives()->segments) {
    neighbours.clear();
  }
  const std::size_t bytes = part_bytes * neighbours.size();
  std::shared_ptr<segment> memory;
  if (!pass_segment(parent, call, neighbours, bytes, naming::nameless, memory)) {
    pass_segment(parent, call, neighbours, bytes, naming::named, memory);
  }

  struct outcome {
    bool has_memory;
    bool is_short;
    bool was_warned;
  };
  static std::atomic<bool> was_warned{false};
  const auto place = std::find(neighbours.begin(), neighbours.end(), parent.rank()) - neighbours.begin();
  const bool has_memory = memory && memory->claim(static_cast<std::size_t>(place) * part_bytes, part_bytes);
  const std::vector<outcome> all =
      parent.share(call, outcome{has_memory, !neighbours.empty() && !has_memory, was_warned});
  const auto first_short = std::find_if(all.begin(), all.end(), [](const outcome& theirs) { return theirs.is_short; });
  if (first_short != all.end() && parent.messages() != nullptr) {
    was_warned = true;
    if (first_short - all.begin() == parent.rank() &&
        std::none_of(all.begin(), all.end(), [](const outcome& theirs) { return theirs.was_warned; })) {
      std::fprintf(stderr,
                   "allsync: warning: rank %d could not get %zu KiB of shared memory, so a slower path is used. Make "
                   "/dev/shm larger (docker run --shm-size=8g, or --ipc=host).\n",
                   parent.members().ranks[parent.rank()], bytes >> 10);
    }
  }
  return std::all_of(team.begin(), team.end(), [&](int member) { return all[member].has_memory; }) ? memory : nullptr;
}

} // namespace allsync::host
