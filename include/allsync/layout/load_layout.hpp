#pragma once

#include <allsync/checkpoint/shared_text.hpp>
#include <allsync/layout/read_layout.hpp>
#include <allsync/scope/selectors.hpp>
#include <allsync/scope/topology.hpp>

#include <array>
#include <cstddef>
#include <filesystem>
#include <string_view>
#include <utility>

namespace allsync {

/// A layout, laid over a world.
template <topology_type Topology>
struct placement {
  Topology topology;
  layout_task task; ///< This rank's. Give its weight to `weigh_tasks`.
  std::size_t task_index;
  allsync::layout layout;
};

/// Collective. A scope that no task shares, such as one called "task", has one group for each task.
template <scope_tag... Scopes, communicator Communicator>
placement<topology<Communicator, Scopes...>> place(const Communicator& world, const layout& plan) {
  std::size_t index = 0;
  world.control().fail_together({"load_layout"}, [&] {
    plan.require_scopes(std::array<std::string_view, sizeof...(Scopes)>{Scopes::name...});
    index = plan.assign(world.size())[world.rank()];
  });
  const layout_task& task = plan.tasks[index];
  return {topology<Communicator, Scopes...>(world, by_key<Scopes>(task.key_in(Scopes::name))...), task, index, plan};
}

/// The same from a file, which the first rank reads for all.
template <scope_tag... Scopes, communicator Communicator>
auto load_layout(const Communicator& world, const std::filesystem::path& path) {
  const detail::call loading{.name = "load_layout", .subject = detail::label(path.native())};
  return place<Scopes...>(
      world, parse_layout(detail::read_on_first_rank(world.control(), loading, path, detail::max_layout_bytes), path));
}

} // namespace allsync
