#pragma once

#include <allsync/checkpoint/saved_run.hpp>
#include <allsync/scope/scope.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::detail {

/// Which saved ranks one rank takes over from.
struct succession {
  bool has_same_ranks = true;
  std::optional<int> twin;
  std::optional<int> model; ///< The twin, or another rank of its task, whose private tensors it starts from.
  std::vector<int> others;

  succession(const saved_run& run, std::span<const group_layout> scopes, int rank) {
    std::map<saved_run::key_map, std::vector<int>> then;
    std::map<saved_run::key_map, std::vector<int>> now;
    const int size = scopes.front().world_size();
    const std::set<std::string> deciding = deciding_scopes(run, scopes);
    const auto role_of = [&](const saved_run::key_map& keys) { return run.role_of(keys, deciding); };
    for (int other = 0; other < size; ++other) {
      const saved_run::key_map role = role_of(keys_of(scopes, other));
      has_same_ranks = has_same_ranks && size == run.size() && role == role_of(run.ranks[other].keys);
      now[role].push_back(other);
    }
    for (int other = 0; other < run.size(); ++other) {
      then[role_of(run.ranks[other].keys)].push_back(other);
    }
    require_heirs(run, scopes);
    const saved_run::key_map role = role_of(keys_of(scopes, rank));
    const std::vector<int>& peers = now[role];
    const std::vector<int>& saved = then[role];
    const auto place = static_cast<std::size_t>(std::find(peers.begin(), peers.end(), rank) - peers.begin());
    twin = place < saved.size() ? std::optional(saved[place]) : std::nullopt;
    model = saved.empty() ? std::nullopt : std::optional(saved[place % saved.size()]);
    for (std::size_t other = place + peers.size(); other < saved.size(); other += peers.size()) {
      others.push_back(saved[other]);
    }
  }

private:
  /// Scopes without tensors tell tasks apart too. Numbered groups that have changed do not: they are hosts or blocks.
  static std::set<std::string> deciding_scopes(const saved_run& run, std::span<const group_layout> scopes) {
    std::set<std::string> deciding;
    for (const group_layout& scope : scopes.subspan(2)) {
      std::set<std::string> then;
      std::set<std::string> now;
      const std::string name(scope.name());
      for (const saved_rank& saved : run.ranks) {
        if (saved.keys.contains(name)) {
          then.insert(saved.keys.at(name));
        }
      }
      for (int rank = 0; rank < scope.world_size(); ++rank) {
        now.emplace(scope.key_of(rank));
      }
      if (!then.empty() && (then == now || then.rbegin()->starts_with('$'))) {
        deciding.insert(name);
      }
    }
    return deciding;
  }

  /// Or the next save would lose that group's tensors.
  static void require_heirs(const saved_run& run, std::span<const group_layout> scopes) {
    std::set<std::pair<std::string_view, std::string_view>> groups;
    for (const group_layout& scope : scopes) {
      for (int rank = 0; rank < scope.world_size(); ++rank) {
        groups.emplace(scope.name(), scope.key_of(rank));
      }
    }
    for (const saved_rank& saved : run.ranks) {
      for (const saved_value& value : saved.values) {
        if (const std::string& key = saved.keys.at(value.scope);
            value.scope != local::name && !groups.contains({value.scope, key})) {
          fail_on(run.path(),
                  {"it has tensor ", quote(value.names[0]), " for the key ", quote(key_text(key)), " in scope ",
                   quote(value.scope), ", which no rank has now. To start another run from it, use as::load"});
        }
      }
    }
  }
};

} // namespace allsync::detail
