#pragma once

#include <allsync/scope/device_scope.hpp>
#include <allsync/tensor/flaw.hpp>
#include <allsync/tensor/memory_order.hpp>
#include <allsync/tensor/tensor_ref.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace allsync {

/// Stands in for a parameter's gradient: the parameter is broadcast, but never reduced or updated.
struct frozen_t {};
inline constexpr frozen_t frozen{};

namespace detail {

/// A registered tensor's value or gradient. The library's memory has no address until `commit`.
struct storage {
  tensor_ref tensor;
  bool is_library = false;
  std::shared_ptr<std::byte> block{}; ///< Owns the library's memory, for tensors that outlive their model.
  extents block_order{};              ///< Empty, or an order of its dimensions in which a strided tensor is one block.
};

/// One registered tensor.
struct entry {
  std::string name{};
  std::vector<std::string> other_names{}; ///< What a framework also calls it, for checkpoints.
  std::size_t scope = 0;                  ///< An index into the topology's scopes.
  bool is_buffer = false;
  extents shape{};
  storage value{};
  std::optional<storage> gradient{};
  device_label place{};
  /// Empty, or the dimensions as they lie in memory, outermost first. `value`, `gradient` and an optimizer's state then
  /// have their elements in that order, as one block, and the ranks must agree on it.
  extents memory_order{};
  std::string flaw{}; ///< Held until `commit`, where every rank can hear of it.

  bool is_sparse = false; ///< Its gradient comes as rows, and has no storage here.
  bool is_frozen = false; ///< Keeps its gradient's memory, which is left alone.
  bool is_ignored = false;
  std::optional<std::size_t> tied_to{}; ///< The entry that stands for this one's memory: the one with the least name.

  bool is_trained() const { return (gradient || is_sparse) && !is_frozen; }
  bool has_dense_gradient() const { return gradient && !is_frozen; }
  const char* kind() const {
    return is_buffer ? "buffer" : !is_trained() ? "frozen parameter" : is_sparse ? "sparse parameter" : "parameter";
  }

  /// Whether the value and the gradient would each be one block with the value's `block_order` as `memory_order`.
  bool can_be_one_block() const {
    return value.block_order.rank() > 0 && !is_sparse && (!gradient || gradient->block_order == value.block_order);
  }

  void become_one_block() {
    memory_order = value.block_order;
    for (storage* part : {&value, gradient ? &*gradient : &value}) {
      part->tensor = tensor_ref(part->tensor.data, part->tensor.type, part->tensor.size);
    }
  }

  /// Words to add to a description of the tensor, if it has a `memory_order`.
  std::string layout() const {
    std::string out;
    for (const std::int64_t axis : memory_order) {
      out += text({out.empty() ? ", with its dimensions in the order " : ", ", axis});
    }
    return out;
  }

  /// The value's elements in the order of `shape`, as files hold them.
  tensor_ref logical_value() const {
    if (memory_order.rank() == 0) {
      return value.tensor;
    }
    extents strides = shape;
    std::int64_t stride = 1;
    for (std::size_t at = shape.rank(); at-- > 0; stride *= shape[memory_order[at]]) {
      strides[memory_order[at]] = stride;
    }
    tensor_ref logical(view(value.tensor.data, shape, strides));
    logical.type = value.tensor.type;
    return logical;
  }

  template <class View>
  storage in_users_memory(const View& source) {
    const char* problem = source.shape() == shape ? flaw_in(source) : "its gradient's shape is not its own";
    if (problem != nullptr) {
      flaw = problem;
      return {tensor_ref(nullptr, dtype_of<typename View::element_type>, 0)};
    }
    storage found{tensor_ref(source)};
    if constexpr (!View::is_always_contiguous) {
      const extents order = memory_order_of(shape, source.strides());
      if (!found.tensor.is_contiguous() && tensor_ref(permuted(source, order)).is_contiguous()) {
        found.block_order = order;
      }
    }
    return found;
  }

  storage in_library_memory(dtype type) {
    const char* problem = flaw_in(shape);
    flaw = problem != nullptr ? problem : "";
    return {tensor_ref(nullptr, type, problem != nullptr ? 0 : shape.product()), true};
  }
};

} // namespace detail
} // namespace allsync
