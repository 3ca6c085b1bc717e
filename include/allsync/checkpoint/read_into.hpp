#pragma once

#include <allsync/checkpoint/host_window.hpp>
#include <allsync/checkpoint/workload.hpp>
#include <allsync/train/model.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

namespace allsync::detail {

/// How one rank can read a tensor.
struct reading {
  std::uint64_t origin; ///< Equal on the ranks that would read the same data.
  std::function<void(std::span<std::byte>)> read;
};

/// Collective over the world. `readings` is by entry. One rank reads each tensor and its group gets a copy, so they
/// cannot drift apart. It comes from the origin of the first rank that has one, and those that share it take turns.
template <communicator Communicator>
void read_into(model_core<Communicator>& model, const call& described, const std::map<std::size_t, reading>& readings) {
  struct transfer {
    host::group* team;
    std::size_t index;
    int reader;
  };
  std::vector<transfer> transfers;
  for (const schedule::team& team : model.order().teams) {
    std::vector<std::uint64_t> own;
    for (const std::size_t index : team.members) {
      own.push_back(readings.contains(index) ? readings.at(index).origin | 1 : 0);
    }
    const auto origins = share_numbers(*team.control, described, own);
    workload work(team.control->size());
    for (std::size_t at = 0; at < own.size(); ++at) {
      const auto first =
          std::find_if(origins.begin(), origins.end(), [&](const auto& theirs) { return theirs[at] != 0; });
      if (const std::size_t bytes = model.entries()[team.members[at]].value.tensor.bytes();
          first != origins.end() && bytes > 0) {
        transfers.push_back({team.control, team.members[at],
                             work.assign(bytes, [&](int rank) { return origins[rank][at] == (*first)[at]; })});
      }
    }
  }
  host_window window(model.world());
  model.world().control().fail_together(described, [&] {
    for (const auto& [team, index, reader] : transfers) {
      if (reader == team->rank()) {
        window.fill(model.entries()[index].logical_value(), readings.at(index).read);
      }
    }
  });
  for (const transfer& each : transfers) {
    const auto broadcast = [&](std::span<std::byte> bytes) {
      each.team->broadcast(described, host::sequence({bytes.data(), dtype::uint8, bytes.size()}), each.reader);
    };
    if (const tensor_ref& value = model.entries()[each.index].value.tensor; each.team->size() > 1) {
      each.reader == each.team->rank() ? broadcast(window.fetch(value)) : window.fill(value, broadcast);
    }
  }
}

} // namespace allsync::detail
