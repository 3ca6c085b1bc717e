#pragma once

#include <allsync/checkpoint/host_window.hpp>
#include <allsync/checkpoint/open.hpp>
#include <allsync/checkpoint/read_as.hpp>
#include <allsync/train/model.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace allsync {

struct embedding_options {
  std::string tensor{}; ///< Its name in the file. Not needed if that is the parameter's, or if the file has no other.
  bool divide_by_sqrt_width = false;
  bool freeze = false;
};

namespace detail {

template <communicator Communicator>
void read_embedding(const model_core<Communicator>& model, const std::string& name, const fs::path& path,
                    const embedding_options& options) {
  const std::span<const entry> entries = model.entries();
  const auto table = std::find_if(entries.begin(), entries.end(), [&](const entry& e) { return e.name == name; });
  if (table == entries.end() || table->shape.rank() != 2 || !is_real(table->value.tensor.type)) {
    throw error(text({"allsync: the model has no table of floats ", quote(name), " with the shape {rows, width}"}));
  }
  if (options.freeze && table->is_trained()) {
    throw error(text({"allsync: ", quote(name), " can be frozen only before commit; call load_embedding then"}));
  }
  const checkpoint source = open_checkpoint(path);
  const stored_tensor& stored = !options.tensor.empty()      ? source.at(options.tensor)
                                : source.tensors.size() == 1 ? source.tensors[0]
                                                             : source.at(name);
  const extents& shape = table->shape;
  if (kind_of(stored.type) != type_kind::real || stored.shape.size() != 2 || stored.shape[0] < shape[0] ||
      stored.shape[1] != shape[1]) {
    fail_on(path, {"tensor ", quote(stored.name), " is ", to_string(stored), ", and ", quote(name), " needs at least ",
                   shape[0], " rows of ", shape[1], " floats"});
  }
  const tensor_ref value = table->logical_value();
  const double divisor = options.divide_by_sqrt_width ? std::sqrt(static_cast<double>(shape[1])) : 1;
  if (may_overflow(*stored.type, value.type)) {
    read_as(source, stored, value.type, value.size, divisor, nullptr);
  }
  host_window(model.world()).fill(value, [&](std::span<std::byte> out) {
    read_as(source, stored, value.type, value.size, divisor, out.data());
  });
}

} // namespace detail

/// Fills the registered table `name`, of shape {n, width}, with the first n rows of a pretrained one.
///
/// Before `commit`, each rank that has the table calls this, and `commit` does the reading. Afterwards it is collective
/// over the world, ranks without the table give an empty path, and it is too late to freeze.
template <class Topology>
void load_embedding(const std::filesystem::path& path, model<Topology>& owner, std::string_view name,
                    const embedding_options& options = {}) {
  auto& core = *owner.core();
  const auto read = [&core, full_name = name_scope::qualify(name), path, options] {
    detail::read_embedding(core, full_name, path, options);
  };
  if (core.is_committed()) {
    core.world().control().fail_together({"load_embedding"}, [&] {
      if (!path.empty()) {
        read();
      }
    });
    return;
  }
  if (options.freeze) {
    owner.freeze(name);
  }
  core.initializers.emplace_back(read);
}

} // namespace allsync
