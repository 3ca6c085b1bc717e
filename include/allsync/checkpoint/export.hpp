#pragma once

#include <allsync/checkpoint/average.hpp>
#include <allsync/checkpoint/host_window.hpp>
#include <allsync/checkpoint/model_entries.hpp>
#include <allsync/checkpoint/shared_text.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace allsync {
namespace detail {

/// A model's own tensors as a checkpoint's data.
template <communicator Communicator>
class model_source final : public tensor_source {
public:
  explicit model_source(const model_core<Communicator>& model) : model_(model), window_(model.world()) {}

  void read(const stored_tensor& /*stored*/, tensor_place place, std::uint64_t offset,
            std::span<std::byte> out) const override {
    if (shown_ != place.offset) {
      bytes_ = window_.fetch(model_.entries()[place.offset].logical_value());
      shown_ = place.offset;
    }
    std::memcpy(out.data(), &bytes_[offset], out.size());
  }
  void let_go() override {}
  bool is_serial() const override { return true; }

private:
  const model_core<Communicator>& model_;
  mutable host_window<Communicator> window_;
  mutable std::span<const std::byte> bytes_;
  mutable std::uint64_t shown_ = ~std::uint64_t{0};
};

template <communicator Communicator>
void write_model(const model_core<Communicator>& model, const fs::path& path, const write_options& options) {
  // Transformers refuses a file that does not name its format so.
  checkpoint plan{
      .path = path, .metadata = {{"format", "pt"}}, .source = std::make_shared<model_source<Communicator>>(model)};
  for (std::size_t index = 0; index < model.entries().size(); ++index) {
    const entry& tensor = model.entries()[index];
    const std::string& first_name = model.entries()[stored_as(model.entries(), index)].name;
    for (const std::string& name : names_of(tensor)) {
      stored_tensor& added = plan.tensors.emplace_back(stored_form(tensor));
      added.name = name;
      added.place.offset = index;
      added.same_as = name == first_name ? "" : first_name;
    }
  }
  plan.settle();
  convert(plan, path, options);
}

} // namespace detail

/// Collective over the world. Writes the whole model of the task that has `key` in scope `Task`, as its first rank
/// holds it, under the model's own names. It is a plain file, whose path picks the format.
template <class Task, class Topology>
void export_model(const std::filesystem::path& path, const model<Topology>& exported, const group_key& key,
                  const write_options& options = {}) {
  const auto& core = *exported.core();
  core.require_committed("export_model");
  host::group& world = core.world().control();
  const group_layout& tasks = exported.topology().layouts()[Topology::template index_of<Task>()];
  const std::string subject = detail::text({"one export for all ranks, of ", key.encoded(), " to ", path.native()});
  const detail::call exporting{
      .name = "export_model", .scope = detail::scope_label<Task>, .subject = detail::label(subject)};
  world.agree(exporting);
  std::vector<std::string> known;
  for (const std::vector<int>& ranks : tasks.groups()) {
    known.emplace_back(detail::key_text(tasks.key_of(ranks[0])));
    if (tasks.key_of(ranks[0]) == key.encoded()) {
      return world.fail_together(exporting, [&] {
        if (world.rank() == ranks[0]) {
          detail::write_model(core, path, options);
        }
      });
    }
  }
  throw error(detail::text({world.context(exporting), "no group has the key ",
                            detail::quote(detail::key_text(key.encoded())), "; there are ", detail::list_some(known)}));
}

/// The same for a model that all ranks share.
template <class Topology>
void export_model(const std::filesystem::path& path, const model<Topology>& exported,
                  const write_options& options = {}) {
  const auto& core = *exported.core();
  core.require_committed("export_model");
  std::string refusal;
  for (const detail::entry& tensor : core.entries()) {
    const std::size_t scope = detail::sharing_scope(tensor);
    if (scope != detail::scope_table::local_index &&
        exported.topology().group_at(scope).size() != core.world().size()) {
      refusal = detail::text({"not all ranks share ", detail::quote(tensor.name),
                              "; name a task, as in export_model<task>(path, model, key)"});
    }
  }
  host::group& world = core.world().control();
  detail::call exporting{.name = "export_model", .subject = detail::label(path.native())};
  exporting.refuse_if(refusal);
  detail::from_first_rank(world, exporting, [&] { return (detail::write_model(core, path, options), ""); });
}

} // namespace allsync
