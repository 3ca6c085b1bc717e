#pragma once

#include <allsync/scope/device_scope.hpp>
#include <allsync/tensor/flaw.hpp>
#include <allsync/tensor/tensor_ref.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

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
};

/// One registered tensor.
struct entry {
  std::string name{};
  std::size_t scope = 0; ///< An index into the topology's scopes.
  bool is_buffer = false;
  extents shape{};
  storage value{};
  std::optional<storage> gradient{};
  device_label place{};
  std::string layout{}; ///< In words, if `shape` lists the user's dimensions in another order.
  std::string flaw{};   ///< Held until `commit`, where every rank can hear of it.

  bool is_sparse = false; ///< Its gradient comes as rows, and has no storage here.
  bool is_frozen = false; ///< Keeps its gradient's memory, which is left alone.
  bool is_ignored = false;
  std::optional<std::size_t> tied_to{}; ///< The entry that stands for this one's memory: the one with the least name.

  bool is_trained() const { return (gradient || is_sparse) && !is_frozen; }
  bool has_dense_gradient() const { return gradient && !is_frozen; }
  const char* kind() const {
    return is_buffer ? "buffer" : !is_trained() ? "frozen parameter" : is_sparse ? "sparse parameter" : "parameter";
  }

  template <class View>
  storage in_users_memory(const View& source) {
    const char* problem = source.shape() == shape ? flaw_in(source) : "its gradient's shape is not its own";
    if (problem != nullptr) {
      flaw = problem;
      return {tensor_ref(nullptr, dtype_of<typename View::element_type>, 0)};
    }
    return {tensor_ref(source)};
  }

  storage in_library_memory(dtype type) {
    const char* problem = flaw_in(shape);
    flaw = problem != nullptr ? problem : "";
    return {tensor_ref(nullptr, type, problem != nullptr ? 0 : shape.product()), true};
  }
};

} // namespace detail
} // namespace allsync
