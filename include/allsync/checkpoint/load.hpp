#pragma once

#include <allsync/checkpoint/match.hpp>
#include <allsync/checkpoint/open.hpp>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace allsync {

struct load_options {
  struct renaming {
    std::string from; ///< A prefix of the file's names.
    std::string to;
  };

  /// Whether a missing or extra tensor is an error. One with another shape always is.
  bool strict = true;
  std::vector<std::string> ignore{}; ///< Prefixes of names, the file's or the model's, that are left out on both sides.
  std::vector<renaming> rename{};    ///< The first that fits a name counts.
  std::string task{};                ///< For a training run: see `open_checkpoint`.
};

struct position_options {
  std::optional<std::string> group{}; ///< Where the list is, such as "layers". Not needed if the file has nothing else.
};

namespace detail {

inline void pair_by_name(tensor_match& match, const load_options& options) {
  const auto is_wanted = [&](const std::string& name) {
    return std::none_of(options.ignore.begin(), options.ignore.end(),
                        [&](const std::string& prefix) { return name.starts_with(prefix); });
  };
  std::map<std::string, const stored_tensor*> offered;
  for (const stored_tensor& stored : match.source().tensors) {
    const auto rule = std::find_if(options.rename.begin(), options.rename.end(),
                                   [&](const load_options::renaming& r) { return stored.name.starts_with(r.from); });
    const std::string name =
        rule == options.rename.end() ? stored.name : rule->to + stored.name.substr(rule->from.size());
    if (is_wanted(stored.name) && is_wanted(name) && !offered.emplace(name, &stored).second) {
      fail_on(match.source().path, {"its tensors ", quote(offered[name]->name), " and ", quote(stored.name),
                                    " would both be called ", quote(name)});
    }
  }
  match.pair_by_name(offered, is_wanted);
}

inline void pair_by_position(tensor_match& match, std::span<const entry> entries, const position_options& options) {
  const checkpoint& source = match.source();
  const std::string first = source.tensors.empty() ? "" : source.tensors[0].name;
  std::string prefix = options.group.value_or(first.substr(0, first.rfind('/') + 1));
  prefix.erase(0, prefix.starts_with('/') ? 1 : 0);
  prefix += prefix.empty() || prefix.ends_with('/') ? "" : "/";
  std::vector<const stored_tensor*> list;
  for (const stored_tensor& stored : source.tensors) { // which are in numeric order
    if (options.group &&
        (!stored.name.starts_with(prefix) || stored.name.find('/', prefix.size()) != std::string::npos)) {
      continue;
    }
    if (const std::string expected = text({prefix, list.size()}); stored.name != expected) {
      fail_on(source.path, {"it has ", quote(stored.name), " where a list would have ", quote(expected),
                            options.group ? "" : "; if the list is in a group, give its name"});
    }
    list.push_back(&stored);
  }
  std::vector<std::size_t> all;
  std::vector<std::size_t> parameters;
  std::set<std::size_t> owners;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    if (owners.insert(entries[index].tied_to.value_or(index)).second) {
      all.push_back(index);
      parameters.insert(parameters.end(), entries[index].is_buffer ? 0 : 1, index);
    }
  }
  if (list.size() != all.size() && list.size() != parameters.size()) {
    fail_on(source.path, {"its list has ", list.size(), " tensors, and the model has ", parameters.size(),
                          " parameters and ", all.size() - parameters.size(), " buffers"});
  }
  for (std::size_t at = 0; at < list.size(); ++at) {
    match.pair((list.size() == all.size() ? all : parameters)[at], *list[at]);
  }
}

template <communicator Communicator, class Pair>
load_report load_with(model_core<Communicator>& model, const fs::path& path, const load_options& options,
                      std::string_view cure, Pair pair) {
  model.require_committed("load");
  host::group& world = model.world().control();
  const call loading{"load"};
  std::optional<tensor_match> match;
  std::map<std::size_t, reading> readings;
  world.fail_together(loading, [&] {
    if (!path.empty()) {
      pair(match.emplace(model.entries(), open_checkpoint(path, options.task), options.task, true));
      readings = match->readings(options.strict, cure);
    }
  });
  const std::vector<char> loads_some = world.share(loading, static_cast<char>(!readings.empty()));
  if (std::count(loads_some.begin(), loads_some.end(), 1) == 0) {
    throw error(text(
        {world.context(loading), "no rank finds any of its tensors in its file, which here is ", quote(path.native()),
         match && !match->report.extra.empty() ? text({" and has ", list_some(match->report.extra)}) : ""}));
  }
  read_into(model, loading, readings);
  return match ? match->report : load_report{};
}

} // namespace detail

/// Collective over the world. Loads parameters and buffers by name from anything that `open_checkpoint` opens, and
/// converts between float types. If any rank's file does not fit, all ranks throw and nothing has changed.
///
/// Ranks may give different paths, or an empty one. A shared tensor comes from the first rank of its group that has it.
template <class Topology>
load_report load(const std::filesystem::path& path, model<Topology>& loaded, const load_options& options = {}) {
  return detail::load_with(*loaded.core(), path, options, "The options ignore, rename and strict may help",
                           [&](detail::tensor_match& match) { detail::pair_by_name(match, options); });
}

/// The same for a list of tensors called "0", "1" and so on, which go to the model's in the order of their
/// registration. The list has either all of them or just the parameters, and tied memory once.
template <class Topology>
load_report load_by_position(const std::filesystem::path& path, model<Topology>& loaded,
                             const position_options& options = {}) {
  return detail::load_with(
      *loaded.core(), path, {}, "The list follows the order of registration",
      [&](detail::tensor_match& match) { detail::pair_by_position(match, loaded.core()->entries(), options); });
}

} // namespace allsync
