#pragma once

#include <allsync/engine/communicator.hpp>
#include <allsync/engine/host/group.hpp>
#include <allsync/scope/group_layout.hpp>
#include <allsync/scope/selector.hpp>

#include <cstddef>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace allsync::detail {

/// A selector without its type.
struct scope_rule {
  std::string_view name;
  const void* selector;
  group_key (*select)(const void* selector, const rank_info& self, std::string& settings);

  template <class Selector>
  explicit scope_rule(const Selector& typed)
      : name(Selector::scope_type::name), selector(&typed),
        select([](const void* erased, const rank_info& self, [[maybe_unused]] std::string& settings) -> group_key {
          const auto& chooser = *static_cast<const Selector*>(erased);
          if constexpr (requires { chooser.settings(); }) {
            settings = chooser.settings();
          }
          return chooser(self);
        }) {}
};

/// The layout of every scope, `global` and `local` first, and which scopes give this rank the same group.
class scope_table {
public:
  static constexpr std::size_t global_index = 0;
  static constexpr std::size_t local_index = 1;

  /// Collective.
  [[gnu::cold]] scope_table(host::group& world, std::span<const scope_rule> rules) : rank_(world.rank()) {
    std::string names;
    for (const scope_rule& rule : rules) {
      names += text({names.empty() ? "" : ", ", rule.name});
    }
    world.agree({.name = "topology", .subject = label(text({"the scopes (", names, ")"}))});

    std::vector<std::string> keys(world.size(), "all");
    layouts_.emplace_back(global::name, keys);
    for (int rank = 0; rank < world.size(); ++rank) {
      keys[rank] = text({rank});
    }
    layouts_.emplace_back(local::name, keys);
    for (const scope_rule& rule : rules) {
      layouts_.emplace_back(rule.name, share_keys(world, rule));
    }
  }

  std::span<const group_layout> layouts() const { return layouts_; }

  /// How a scope's groups come to be.
  struct origin {
    std::optional<std::size_t>
        same_as; ///< The first scope that gives this rank the same group, if it is an earlier one.
    int color = group_layout::no_group; ///< This rank's part in the split.
    bool needs_split = false;           ///< Whether any rank's group is new.
  };

  [[gnu::cold]] origin origin_of(std::size_t scope) const {
    const group_layout& layout = layouts_[scope];
    origin result;
    std::vector<char> exists(layout.world_size());
    for (std::size_t earlier = scope; earlier-- > 0;) {
      const std::vector<char> is_same = layout.same_groups_as(layouts_[earlier]);
      for (int rank = 0; rank < layout.world_size(); ++rank) {
        exists[rank] = static_cast<char>(exists[rank] | is_same[rank]);
      }
      result.same_as = is_same[rank_] != 0 ? earlier : result.same_as;
    }
    for (int rank = 0; rank < layout.world_size(); ++rank) {
      result.needs_split = result.needs_split || (exists[rank] == 0 && layout.group_size(rank) > 0);
    }
    result.color = result.same_as ? group_layout::no_group : layout.leader_of(rank_);
    return result;
  }

private:
  std::vector<std::string> share_keys(host::group& world, const scope_rule& rule) const {
    std::string key;
    std::string settings;
    std::string refusal;
    try {
      key = rule.select(rule.selector, {rank_, world.size(), world.host_of(rank_), layouts_}, settings).encoded();
    } catch (const std::exception& problem) {
      refusal = text({"the selector failed: ", problem.what()});
    }
    return world.share_text({.name = "topology",
                             .scope = label(rule.name),
                             .subject = label(settings),
                             .refusal = refusal.empty() ? nullptr : refusal.c_str()},
                            key);
  }

  int rank_;
  std::vector<group_layout> layouts_;
};

} // namespace allsync::detail
