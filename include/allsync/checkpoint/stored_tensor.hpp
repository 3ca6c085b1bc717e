#pragma once

#include <allsync/tensor/element.hpp>
#include <allsync/tensor/extents.hpp>
#include <allsync/tensor/flaw.hpp>
#include <allsync/tensor/text.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace allsync {
namespace detail {

/// Where a checkpoint's reader finds a tensor.
struct tensor_place {
  std::uint32_t part = 0; ///< Which of its files.
  std::uint64_t offset = 0;
};

inline constexpr std::size_t max_stored_dimensions = 32;

inline std::optional<dtype> dtype_named(std::string_view name) {
  for (std::size_t index = 0; index < element_sizes.size(); ++index) {
    if (name_of(static_cast<dtype>(index)) == name) {
      return static_cast<dtype>(index);
    }
  }
  return std::nullopt;
}

/// The number of elements in a shape that came from a file, or nothing if no tensor can have that shape.
inline std::optional<std::uint64_t> checked_size(std::span<const std::int64_t> shape) {
  std::uint64_t product = 1;
  bool is_empty = false;
  for (const std::int64_t extent : shape) {
    is_empty = is_empty || extent == 0;
    if (extent < 0 || (extent > 0 && (__builtin_mul_overflow(product, extent, &product) || product > max_elements))) {
      return std::nullopt;
    }
  }
  return shape.size() > max_stored_dimensions ? std::nullopt : std::optional(is_empty ? 0 : product);
}

/// As `to_string(extents)`, for any number of dimensions.
inline std::string shape_text(std::span<const std::int64_t> shape) {
  std::string out;
  for (const std::int64_t extent : shape) {
    out += text({out.empty() ? "" : "x", extent});
  }
  return text({"[", out, "]"});
}

} // namespace detail

/// A tensor in a checkpoint.
struct stored_tensor {
  std::string name{};
  std::optional<dtype> type{}; ///< None if allsync has no arithmetic for it, and can only copy it.
  std::string foreign_type{};  ///< What the file calls it then, such as "F8_E4M3".
  std::vector<std::int64_t> shape{};
  std::uint64_t bytes = 0;
  int compression = 0;   ///< Its gzip level.
  std::string same_as{}; ///< Another name that the file gives to the same data, if there is one.

  detail::tensor_place place{};
  std::size_t unit = 1; ///< Reads start and end at multiples of this many bytes: one element, where there is a type.
  /// Zero for plain bytes in a file. Otherwise a library unpacks it, most cheaply in multiples of this many units.
  std::size_t grain = 0;

  static stored_tensor of(std::string_view name, dtype type, std::span<const std::int64_t> shape) {
    stored_tensor made{.name = std::string(name), .shape = {shape.begin(), shape.end()}};
    made.bytes = detail::checked_size(shape).value_or(0);
    made.set_type(type);
    return made;
  }

  std::uint64_t units() const { return bytes / unit; }
  std::string type_name() const { return type ? std::string(name_of(*type)) : foreign_type; }

  void set_type(dtype other) {
    bytes = units() * size_of(other);
    unit = size_of(other);
    type = other;
  }
};

/// "float32[2x3]"
inline std::string to_string(const stored_tensor& stored) {
  return detail::printable(stored.type_name()) + detail::shape_text(stored.shape);
}

} // namespace allsync
