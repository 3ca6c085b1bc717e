#pragma once

#include <allsync/checkpoint/stored_tensor.hpp>
#include <allsync/train/model.hpp>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

// How a model's tensors are named and shared in a checkpoint.
namespace allsync::detail {

inline stored_tensor stored_form(const entry& tensor) {
  return stored_tensor::of(tensor.name, tensor.value.tensor.type, {tensor.shape.begin(), tensor.shape.end()});
}

inline std::vector<std::string> names_of(const entry& tensor) {
  std::vector<std::string> names = tensor.other_names;
  names.insert(names.begin(), tensor.name);
  return names;
}

/// The entry whose stored tensor serves `index` too. A tied name that reshapes or transposes the memory needs its own.
inline std::size_t stored_as(std::span<const entry> entries, std::size_t index) {
  const std::size_t owner = entries[index].tied_to.value_or(index);
  const tensor_ref ours = entries[index].logical_value();
  const tensor_ref theirs = entries[owner].logical_value();
  const bool is_alike = entries[index].shape == entries[owner].shape && ours.data == theirs.data &&
                        ours.shape == theirs.shape && ours.strides == theirs.strides;
  return is_alike ? owner : index;
}

/// The scope whose groups hold one copy of it each.
inline std::size_t sharing_scope(const entry& tensor) {
  return tensor.is_ignored ? scope_table::local_index : tensor.scope;
}

} // namespace allsync::detail
