#pragma once

#include <allsync/checkpoint/match.hpp>
#include <allsync/checkpoint/shared_text.hpp>
#include <allsync/checkpoint/state_reader.hpp>
#include <allsync/checkpoint/succession.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace allsync {

/// A rank takes over from the saved rank that had the same keys and the same place among the ranks with those keys.
struct resumed_run {
  std::int64_t step = 0;
  std::optional<std::string> own_bytes{};     ///< None if its task had fewer ranks, so that this one is new.
  std::vector<std::string> inherited_bytes{}; ///< If its task had more, those of the others are dealt out here.
  bool has_same_ranks = true;                 ///< Then the run goes on with the bits of an unbroken one.
};

namespace detail {

/// All that one rank takes from a saved run. Making it checks everything, and changes nothing.
class rank_resumer {
public:
  resumed_run result;
  std::map<std::size_t, reading> readings;

  rank_resumer(saved_run run, std::span<const entry> entries, std::span<const group_layout> scopes, int rank,
               const optimizer_list& optimizers)
      : run_(std::move(run)), entries_(entries), optimizers_(optimizers), from_(run_, scopes, rank),
        keys_(keys_as_saved(scopes, rank)), match_(entries, run_.model_with(keys_), "", false), states_(run_, keys_) {
    match_values();
    const std::vector<saved_optimizer>& saved = saved_optimizers();
    if (!std::equal(saved.begin(), saved.end(), optimizers.all.begin(), optimizers.all.end(),
                    [&](const saved_optimizer& a, const any_optimizer& b) {
                      return a.rule == b.rule && (!from_.model || a.first_parameter.empty() ||
                                                  a.first_parameter == b.describe().first_parameter);
                    })) {
      std::vector<std::string> rules(saved.size());
      std::transform(saved.begin(), saved.end(), rules.begin(), [](const saved_optimizer& one) {
        return text({one.rule, one.first_parameter.empty() ? "" : " of ", one.first_parameter});
      });
      fail_on(run_.path(), {"it was saved with the optimizers {", list_some(rules),
                            "}; give the same, in that order, or use as::load for the weights alone"});
    }
    for (const any_optimizer& optimizer : optimizers.all) {
      states_.check(optimizer, entries);
    }
    result = {run_.step, from_.twin ? std::optional(bytes_of(*from_.twin)) : std::nullopt, {}, from_.has_same_ranks};
    for (const int other : from_.others) {
      result.inherited_bytes.push_back(bytes_of(other));
    }
  }

  /// What is left once the shared values have been read.
  template <class Window>
  void finish(Window window) {
    for (const auto& own : own_buffers_) {
      window.fill(own.first->logical_value(), [&](std::span<std::byte> out) { run_.read(own.second, 0, out); });
    }
    for (std::size_t index = 0; index < optimizers_.all.size(); ++index) {
      states_.read(optimizers_.all[index], entries_, window);
      optimizers_.all[index].restore(saved_optimizers()[index]);
    }
  }

private:
  const std::vector<saved_optimizer>& saved_optimizers() const {
    return run_.ranks[from_.model.value_or(0)].optimizers;
  }

  saved_run::key_map keys_as_saved(std::span<const group_layout> scopes, int rank) const {
    saved_run::key_map keys = keys_of(scopes, rank);
    keys[std::string(local::name)] = from_.model ? text({*from_.model}) : "none";
    return keys;
  }

  std::string bytes_of(int rank) {
    const stored_tensor& stored = run_.find(rank, saved_name::own_bytes);
    std::string bytes(stored.bytes, '\0');
    run_.read(stored, 0, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

  void match_values() {
    std::map<std::string, const stored_tensor*> offered;
    for (const stored_tensor& stored : match_.source().tensors) {
      offered[stored.name] = &stored;
    }
    match_.pair_by_name(offered, [](const std::string& /*name*/) { return true; });
    readings = match_.readings(true, "To start another run from it, use as::load");
    const std::set<std::string> drifted =
        from_.twin ? std::set(run_.ranks[*from_.twin].own_buffers.begin(), run_.ranks[*from_.twin].own_buffers.end())
                   : std::set<std::string>();
    for (const entry& tensor : entries_) {
      if (tensor.is_buffer && drifted.contains(tensor.name)) {
        own_buffers_.emplace_back(
            &tensor, run_.find_like(*from_.twin, saved_name::own_buffer(tensor.name), stored_form(tensor)));
      }
    }
  }

  saved_run run_;
  std::span<const entry> entries_;
  const optimizer_list& optimizers_;
  succession from_;
  saved_run::key_map keys_;
  tensor_match match_;
  state_reader states_;
  std::vector<std::pair<const entry*, stored_tensor>> own_buffers_;
};

} // namespace detail

/// Collective. Whether `folder` holds a checkpoint that `save` finished.
template <communicator Communicator>
[[nodiscard]] bool can_resume(const Communicator& world, const std::filesystem::path& folder) {
  const detail::call asking{.name = "can_resume", .subject = detail::label(folder.native())};
  return !detail::from_first_rank(world.control(), asking, [&] {
            return std::filesystem::exists(folder / detail::manifest_name) ? "yes" : "";
          }).empty();
}

/// Collective over the world. Gives the model and its optimizers what `save` wrote. Groups are matched by their keys,
/// so a task may have another number of ranks. If anything does not fit, all ranks throw and nothing has changed.
template <class Topology>
resumed_run resume(const std::filesystem::path& folder, model<Topology>& restored, const optimizer_list& optimizers) {
  auto& core = *restored.core();
  core.require_committed("resume");
  host::group& world = core.world().control();
  const detail::call resuming{
      .name = "resume", .subject = detail::label(folder.native()), .refusal = optimizers.flaw_for(core)};
  const std::filesystem::path path = folder / detail::manifest_name;
  const std::string manifest = detail::read_on_first_rank(world, resuming, path, detail::max_json_bytes);
  std::optional<detail::rank_resumer> resumer;
  world.fail_together(resuming, [&] {
    resumer.emplace(detail::saved_run(path, manifest), core.entries(), restored.topology().layouts(), world.rank(),
                    optimizers);
  });
  detail::read_into(core, resuming, resumer->readings);
  world.fail_together(resuming, [&] { resumer->finish(detail::host_window(core.world())); });
  return resumer->result;
}

} // namespace allsync
