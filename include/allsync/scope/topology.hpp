#pragma once

#include <allsync/engine/communicator.hpp>
#include <allsync/scope/scope.hpp>
#include <allsync/scope/scope_table.hpp>
#include <allsync/scope/selector.hpp>

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace allsync {
namespace detail {

template <class... Scopes>
constexpr bool have_distinct_names() {
  const std::array<std::string_view, sizeof...(Scopes)> names{Scopes::name...};
  for (std::size_t i = 0; i < names.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      if (names[i] == names[j]) {
        return false;
      }
    }
  }
  return true;
}

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_not_a_member(std::string_view scope_name) {
  throw error(text({"allsync: this rank stayed out of scope ", quote(scope_name),
                    "; ask as::member<scope>(topology) before using it"}));
}

} // namespace detail

/// A communicator for each scope: the group that this rank belongs to. Scopes with equal rank sets share one.
/// Copies are handles to the same groups.
template <communicator Communicator, scope_tag... Scopes>
class topology {
  static_assert(detail::have_distinct_names<global, local, Scopes...>(),
                "allsync: each scope of a topology needs a name of its own; as::global and as::local are built in.");
  using scopes = detail::type_list<global, local, Scopes...>;

public:
  using communicator_type = Communicator;
  using space_type = typename Communicator::space_type;
  static constexpr std::size_t scope_count = 2 + sizeof...(Scopes);

  /// Collective. Every rank lists the same scopes in the same order.
  template <selector... Selectors>
    requires(std::same_as<typename Selectors::scope_type, Scopes> && ...)
  explicit topology(const Communicator& world, const Selectors&... selectors) {
    const std::array<detail::scope_rule, sizeof...(Scopes)> rules{detail::scope_rule(selectors)...};
    table_ = std::make_shared<const detail::scope_table>(world.control(), rules);
    groups_[detail::scope_table::global_index] = world;
    groups_[detail::scope_table::local_index] = world.self();
    for (std::size_t index = 2; index < scope_count; ++index) {
      const detail::scope_table::origin origin = table_->origin_of(index);
      if (origin.needs_split) {
        groups_[index] = world.split(origin.color, detail::text({"scope ", detail::quote(layouts()[index].name())}));
      }
      if (origin.same_as) {
        groups_[index] = groups_[*origin.same_as];
      }
    }
  }

  const Communicator& world() const { return group_at(detail::scope_table::global_index); }
  int rank() const { return world().rank(); }
  int size() const { return world().size(); }

  /// Every scope's groups, `global` and `local` first.
  std::span<const group_layout> layouts() const { return table_->layouts(); }

  template <class Scope>
  static constexpr auto index_of() {
    static_assert(
        detail::is_in<Scope>(scopes{}),
        "allsync: the topology lacks this scope; give its constructor a selector such as as::by_key<scope>(key).");
    return detail::index_in<Scope>(scopes{});
  }

  /// This rank's group in each of `layouts()`, if it has one.
  std::span<const std::optional<Communicator>, scope_count> groups() const { return groups_; }

  [[gnu::always_inline]] const Communicator& group_at(std::size_t index) const {
    const std::optional<Communicator>& found = groups_[index];
    if (!found) [[unlikely]] {
      detail::throw_not_a_member(layouts()[index].name());
    }
    return *found;
  }

private:
  std::array<std::optional<Communicator>, scope_count> groups_;
  std::shared_ptr<const detail::scope_table> table_;
};

template <communicator Communicator, selector... Selectors>
topology(const Communicator&, const Selectors&...) -> topology<Communicator, typename Selectors::scope_type...>;

namespace detail {

template <class T>
inline constexpr bool is_topology = false;
template <class Communicator, class... Scopes>
inline constexpr bool is_topology<topology<Communicator, Scopes...>> = true;

} // namespace detail

template <class T>
concept topology_type = detail::is_topology<T>;

/// This rank's group in `Scope`. Throws if this rank stayed out of it.
template <class Scope, topology_type Topology>
[[gnu::always_inline]] inline const auto& group(const Topology& topo) {
  return topo.group_at(Topology::template index_of<Scope>());
}

template <class Scope, topology_type Topology>
bool member(const Topology& topo) {
  return topo.groups()[Topology::template index_of<Scope>()].has_value();
}

/// One line for each declared scope, with its groups.
template <topology_type Topology>
std::string to_string(const Topology& topo) {
  std::string out;
  for (const group_layout& layout : topo.layouts().subspan(2)) {
    out += to_string(layout) + "\n";
  }
  return out;
}

} // namespace allsync
