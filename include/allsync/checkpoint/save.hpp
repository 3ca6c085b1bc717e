#pragma once

#include <allsync/checkpoint/host_window.hpp>
#include <allsync/checkpoint/model_entries.hpp>
#include <allsync/checkpoint/optimizer_list.hpp>
#include <allsync/checkpoint/run_folder.hpp>
#include <allsync/checkpoint/safetensors.hpp>
#include <allsync/checkpoint/shared_text.hpp>
#include <allsync/checkpoint/workload.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync {

/// What a program saves beside its model and optimizers.
struct run_state {
  std::int64_t step = 0;   ///< The same on all ranks.
  std::string own_bytes{}; ///< This rank's, such as its random state and its place in the data.
};

namespace detail {

/// Chooses what one rank writes, and writes it.
template <communicator Communicator>
class rank_saver {
public:
  /// Collective over the world.
  rank_saver(const model_core<Communicator>& model, std::span<const group_layout> scopes, const call& described)
      : model_(model), scopes_(scopes), window_(model.world()) {
    record_.keys = keys_of(scopes, model.world().rank());
    for (const schedule::team& team : model.order().teams) {
      choose_values(team, described);
    }
  }

  void add_optimizer(const any_optimizer& optimizer) {
    record_.optimizers.push_back(optimizer.describe());
    const optimizer_state state = optimizer.state(0);
    const std::span<const std::byte> counts =
        window_.fetch({state.updates, dtype::int64, state.map->parameters.size()});
    for (const segment& part : segments_of(*state.map)) {
      const shard_map::parameter& parameter = state.map->parameters[part.parameter];
      const entry& tensor = model_.entries()[parameter.entry];
      if (tensor.is_sparse ? model_.communicator_of(parameter.team).rank() != 0 : state.holds_copies[parameter.team]) {
        continue;
      }
      const auto states = static_cast<int>(state.states.size());
      record_.slices.push_back({tensor.name,
                                scope_name(tensor),
                                std::string(optimizer.rule),
                                part.first,
                                part.count,
                                states,
                                unaligned<std::int64_t>::load(&counts[part.parameter * sizeof(std::int64_t)]),
                                {tensor.memory_order.begin(), tensor.memory_order.end()}});
      const dtype real = real_type_of(tensor.value.tensor.type);
      for (int index = 0; index < states; ++index) {
        add(saved_name::state(index, tensor.name), {state.states[index] + part.state, real, part.count}, {part.count});
      }
      if (is_half(tensor.value.tensor.type)) {
        add(saved_name::master(tensor.name), {state.masters + part.state, real, part.count}, {part.count});
      }
    }
  }

  /// Returns this rank's line of the manifest.
  std::string write(const fs::path& path, std::string_view own_bytes) {
    stored_.push_back(stored_tensor::of(saved_name::own_bytes, dtype::uint8, std::array{std::ssize(own_bytes)}));
    make_folders(path.parent_path());
    safetensors_sink sink({&path, 1}, stored_, {});
    for (std::size_t index = 0; index < memory_.size(); ++index) {
      sink.write(index, 0, window_.fetch(memory_[index]));
    }
    sink.write(memory_.size(), 0, std::as_bytes(std::span(own_bytes)));
    sink.publish(durability::on_disk);
    return with_json(path, "a key or a pattern is not UTF-8", [&] { return json(record_).dump(); });
  }

private:
  std::string scope_name(const entry& tensor) const { return std::string(scopes_[sharing_scope(tensor)].name()); }

  void add(const std::string& name, const tensor_ref& memory, const extents& shape) {
    const bool has_no_type = memory.type == dtype::complex128; // in safetensors
    const extents stored_shape = has_no_type ? extents{memory.size, 2} : shape;
    stored_.push_back(stored_tensor::of(name, has_no_type ? dtype::float64 : memory.type,
                                        {stored_shape.begin(), stored_shape.end()}));
    memory_.push_back(memory);
  }

  /// Ranks take turns at the parameters. A buffer is shared only on request, so a rank whose copy has drifted from the
  /// first rank's keeps that too.
  void choose_values(const schedule::team& team, const call& described) {
    std::vector<std::uint64_t> own;
    std::map<std::size_t, std::vector<std::string>> names;
    for (const std::size_t index : team.members) {
      const entry& tensor = model_.entries()[index];
      for (const std::string& name : names_of(tensor)) {
        names[stored_as(model_.entries(), index)].push_back(name);
      }
      const auto bytes =
          tensor.is_buffer && team.control->size() > 1 ? window_.fetch(tensor.logical_value()) : std::span<std::byte>();
      own.push_back(std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
    }
    const std::vector<std::uint64_t> first_ranks = share_numbers(*team.control, described, own).front();
    workload work(team.control->size());
    for (std::size_t at = 0; at < own.size(); ++at) {
      const entry& tensor = model_.entries()[team.members[at]];
      if (!names.contains(team.members[at])) {
        continue;
      }
      const tensor_ref value = tensor.logical_value();
      if (work.assign(value.bytes(), [&](int rank) { return rank == 0 || !tensor.is_buffer; }) ==
          team.control->rank()) {
        add(saved_name::value(tensor.name), value, tensor.shape);
        record_.values.push_back({names[team.members[at]],
                                  scope_name(tensor),
                                  std::string(name_of(value.type)),
                                  {tensor.shape.begin(), tensor.shape.end()}});
      } else if (own[at] != first_ranks[at]) {
        add(saved_name::own_buffer(tensor.name), value, tensor.shape);
        record_.own_buffers.push_back(tensor.name);
      }
    }
  }

  const model_core<Communicator>& model_;
  std::span<const group_layout> scopes_;
  host_window<Communicator> window_;
  saved_rank record_;
  std::vector<stored_tensor> stored_;
  std::vector<tensor_ref> memory_;
};

} // namespace detail

/// Collective over the world, between steps. Replaces the checkpoint in `folder`, which all ranks must see, and returns
/// once the new one is on disk. Until then, and after any error or kill, the old one is whole.
template <class Topology>
void save(const std::filesystem::path& folder, const model<Topology>& saved, const optimizer_list& optimizers,
          const run_state& state = {}) {
  const auto& core = *saved.core();
  core.require_committed("save");
  host::group& world = core.world().control();
  const std::string subject =
      detail::text({"step ", state.step, " with ", optimizers.all.size(), " optimizers to ", folder.native()});
  const detail::call saving{
      .name = "save", .subject = detail::label(subject), .refusal = optimizers.flaw_for_saving(core)};
  std::optional<detail::run_folder> keeper;
  const std::string step_folder =
      detail::from_first_rank(world, saving, [&] { return keeper.emplace(folder, state.step).name(); });
  detail::rank_saver saver(core, saved.topology().layouts(), saving);
  std::string record;
  world.fail_together(saving, [&] {
    for (const detail::any_optimizer& optimizer : optimizers.all) {
      saver.add_optimizer(optimizer);
    }
    record = saver.write(folder / step_folder / detail::saved_name::file_of(world.rank()), state.own_bytes);
  });
  const std::vector<std::string> records = world.share_text(saving, record);
  world.fail_together(saving, [&] {
    if (keeper) {
      keeper->publish(records);
      keeper.reset();
    }
  });
}

} // namespace allsync
