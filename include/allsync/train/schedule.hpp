#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/scope/group_layout.hpp>
#include <allsync/scope/scope_table.hpp>
#include <allsync/train/agreement.hpp>
#include <allsync/train/bucketing.hpp>
#include <allsync/train/registry.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace allsync::detail {

/// The outcome of `commit` that is the same on every engine: this rank's groups, and its buckets in launch order.
class schedule {
public:
  /// A set of ranks that this rank belongs to.
  struct team {
    host::group* control;
    std::vector<std::size_t> scopes;    ///< All that give this rank this set.
    std::vector<std::size_t> members{}; ///< Entries, by name.
    std::uint64_t digest = 0;
    std::size_t bucket_bytes = 0;
  };

  struct bucket : bucket_layout {
    std::size_t team;
    wire_format wire; ///< Only gradients with peers have one.
  };

  std::vector<team> teams;
  std::vector<bucket> buckets;
  /// For each cargo, one bit for each element type that any rank may reduce. With it all ranks refuse an op together.
  std::array<std::uint32_t, all_cargoes.size()> types_in_use{};

  schedule() = default;

  /// Collective over the world. `controls` has this rank's group for each scope, or null.
  [[gnu::cold]] schedule(registry& tensors, std::span<host::group* const> controls,
                         std::span<const group_layout> scopes, std::size_t bucket_bytes, wire_format format)
      : wire_(format) {
    host::group& world = *controls[scope_table::global_index];
    const std::string settings = text(
        {"buckets of ", bucket_bytes, " bytes", format.type ? text({" on a ", name_of(*format.type), " wire"}) : ""});
    const call committing{.name = "commit", .subject = label(settings)};
    tensors.settle(world, committing);
    form_teams(tensors, controls);

    // Teams are ordered by their first scope, which is the same scope on all their ranks, so this cannot deadlock.
    std::string complaint;
    for (team& ranks : teams) {
      const verdict result = compare_tensors(*ranks.control, committing, tensors.entries, ranks.members, scopes);
      ranks.digest = result.digest;
      ranks.bucket_bytes = bucket_bytes;
      complaint = complaint.empty() ? result.complaint : complaint;
    }
    for (const std::string& first : world.share_text(committing, complaint)) {
      if (!first.empty()) {
        throw mismatch_error(world.context(committing) + first);
      }
    }
    for (const team& ranks : teams) {
      adopt_memory_orders(*ranks.control, committing, tensors.entries, ranks.members);
    }
    buckets = cut(tensors.entries, committing, all_cargoes, [](std::size_t /*index*/) { return true; });
    share_types(world, committing);
  }

  /// Collective over the world. The buckets, in launch order, of the entries that the ranks of each team agree to
  /// choose.
  template <class Chosen>
  [[gnu::cold]] std::vector<bucket> cut(std::span<const entry> entries, const call& described,
                                        std::span<const cargo> cargoes, Chosen is_chosen) const {
    std::vector<bucket> made;
    for (std::size_t index = 0; index < teams.size(); ++index) {
      std::vector<std::size_t> members;
      std::copy_if(teams[index].members.begin(), teams[index].members.end(), std::back_inserter(members), is_chosen);
      for (const cargo what : cargoes) {
        for (bucket_layout& layout :
             bucketing(*teams[index].control, described, entries, members, what).cut(teams[index].bucket_bytes)) {
          made.push_back({std::move(layout), index,
                          what == cargo::gradients && teams[index].control->size() > 1 ? wire_ : wire_format{}});
        }
      }
    }
    sort_for_launch(made);
    return made;
  }

  /// What the ranks compare when they launch a bucket.
  label subject_of(const bucket& launched, std::span<const entry> entries) const {
    return {entries[launched.members.front()].name,
            mix(mix(teams[launched.team].digest, launched.lateness), mix(launched.bytes, launched.is_library ? 1 : 0))};
  }

private:
  /// All ranks of a bucket give it the same key, and no two buckets have the same, so this is one order for the whole
  /// world: overlapping groups cannot wait for each other in a circle.
  void sort_for_launch(std::vector<bucket>& made) const {
    const auto key = [&](const bucket& b) {
      return std::tuple(b.what, b.lateness, teams[b.team].control->members().ranks.front());
    };
    std::sort(made.begin(), made.end(), [&](const bucket& a, const bucket& b) { return key(a) < key(b); });
  }

  void form_teams(const registry& tensors, std::span<host::group* const> controls) {
    std::vector<std::size_t> team_of(controls.size());
    for (std::size_t scope = 0; scope < controls.size(); ++scope) {
      if (controls[scope] != nullptr) {
        const auto same =
            std::find_if(teams.begin(), teams.end(), [&](const team& t) { return t.control == controls[scope]; });
        team_of[scope] = static_cast<std::size_t>(same - teams.begin());
        (same == teams.end() ? teams.emplace_back(team{controls[scope], {}}) : *same).scopes.push_back(scope);
      }
    }
    for (const std::size_t index : tensors.by_name) {
      const entry& tensor = tensors.entries[index];
      teams[team_of[tensor.is_ignored ? scope_table::local_index : tensor.scope]].members.push_back(index);
    }
  }

  void share_types(host::group& world, const call& committing) {
    for (const bucket& b : buckets) {
      types_in_use[static_cast<std::size_t>(b.what)] |=
          b.team == scope_table::local_index && b.what != cargo::gradients ? 0 : 1U << static_cast<unsigned>(b.type);
    }
    for (const auto& theirs : world.share(committing, types_in_use)) {
      for (std::size_t what = 0; what < theirs.size(); ++what) {
        types_in_use[what] |= theirs[what];
      }
    }
  }

  wire_format wire_;
};

} // namespace allsync::detail
