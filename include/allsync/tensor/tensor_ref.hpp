#pragma once

#include <allsync/tensor/element.hpp>
#include <allsync/tensor/extents.hpp>
#include <allsync/tensor/view.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace allsync::detail {

/// A view with its type erased and its dimensions merged as far as its strides allow. Engines work on these, so their
/// algorithms are compiled once, and not for every element type.
struct tensor_ref {
  std::byte* data = nullptr;
  dtype type = dtype::uint8;
  std::size_t size = 0;
  extents shape;   ///< Empty when the tensor is contiguous.
  extents strides; ///< In elements.

  tensor_ref() = default;

  // Whether the memory may be written is checked where the view still has its type.
  tensor_ref(const void* first, dtype element_type, std::size_t count)
      : data(static_cast<std::byte*>(const_cast<void*>(first))), type(element_type), size(count) {}

  /// The view must be well formed: see `flaw_in`.
  template <class T, class Space, class Layout>
  explicit tensor_ref(const tensor_view<T, Space, Layout>& source)
      : tensor_ref(source.data(), dtype_of<T>, source.size()) {
    if constexpr (std::same_as<Layout, layout_strided>) {
      merge_dimensions(source.shape(), source.strides());
    }
  }

  bool is_contiguous() const { return shape.rank() == 0; }
  std::size_t bytes() const { return size * size_of(type); }

  /// Grows to include `next`, of the same type, if that starts where this ends.
  bool absorb(const tensor_ref& next) {
    const bool follows = is_contiguous() && next.is_contiguous() && data + bytes() == next.data;
    size += follows ? next.size : 0;
    return follows;
  }

  /// Calls `row(address, count, stride_in_bytes)` for each run along the last dimension of a strided tensor that holds
  /// elements `first` to `first + count`.
  template <class Row>
  void for_each_row(std::size_t first, std::size_t count, Row row) const {
    const auto element_size = static_cast<std::int64_t>(size_of(type));
    const std::size_t last = shape.rank() - 1;
    extents index = shape;
    std::int64_t offset = 0;
    auto rest = static_cast<std::int64_t>(first);
    for (std::size_t dimension = shape.rank(); dimension-- > 0; rest /= shape[dimension]) {
      index[dimension] = rest % shape[dimension];
      offset += index[dimension] * strides[dimension];
    }
    while (count > 0) {
      const auto left_in_row = static_cast<std::size_t>(shape[last] - index[last]);
      const std::size_t length = count < left_in_row ? count : left_in_row;
      row(data + offset * element_size, length, strides[last] * element_size);
      count -= length;
      for (std::size_t dimension = last; dimension > 0; --dimension) {
        offset += strides[dimension - 1] - index[dimension] * strides[dimension];
        index[dimension] = 0;
        if (++index[dimension - 1] < shape[dimension - 1]) {
          break;
        }
      }
    }
  }

private:
  void merge_dimensions(const extents& full_shape, const extents& full_strides) {
    for (std::size_t dimension = 0; dimension < full_shape.rank() && size > 0; ++dimension) {
      const std::int64_t extent = full_shape[dimension];
      const std::int64_t stride = full_strides[dimension];
      if (extent == 1) {
        continue;
      }
      if (const std::size_t merged = shape.rank(); merged > 0 && strides[merged - 1] == extent * stride) {
        shape[merged - 1] *= extent;
        strides[merged - 1] = stride;
      } else {
        shape.push_back(extent);
        strides.push_back(stride);
      }
    }
    if (shape.rank() == 1 && strides[0] == 1) {
      shape = strides = {};
    }
  }
};

} // namespace allsync::detail
