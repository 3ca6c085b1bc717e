#pragma once

#include <allsync/tensor/overlap.hpp>
#include <allsync/tensor/tensor_ref.hpp>
#include <allsync/tensor/view.hpp>

#include <cstddef>
#include <cstdint>

namespace allsync::detail {

/// Far above any memory, and low enough that sums of byte offsets cannot overflow.
inline constexpr std::uint64_t max_elements = std::uint64_t{1} << 48;

/// Why no tensor can have this shape, or null.
inline const char* flaw_in(const extents& shape) {
  std::uint64_t product = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) {
      return "an extent is negative";
    }
    if (extent > 0 && (__builtin_mul_overflow(product, extent, &product) || product > max_elements)) {
      return "the tensor has more than 2^48 elements";
    }
  }
  return shape.has_too_many_dimensions() ? "the tensor has more than 8 dimensions" : nullptr;
}

inline const char* flaw_in_strides(const extents& shape, const extents& strides) {
  if (strides.rank() != shape.rank() || strides.has_too_many_dimensions()) {
    return "the view does not have one stride for each extent";
  }
  for (std::size_t dimension = 0; dimension < shape.rank(); ++dimension) {
    if (shape[dimension] > 1) {
      const std::int64_t limit = static_cast<std::int64_t>(max_elements) / (shape[dimension] - 1);
      if (strides[dimension] > limit || strides[dimension] < -limit) {
        return "the view's strides reach further than 2^48 elements";
      }
    }
  }
  return nullptr;
}

/// Why this view cannot be used, or null.
template <class T, class Space, class Layout>
const char* flaw_in(const tensor_view<T, Space, Layout>& source) {
  if (const char* flaw = flaw_in(source.shape())) {
    return flaw;
  }
  if (source.data() == nullptr && !source.empty()) {
    return "the view has elements but a null pointer";
  }
  if constexpr (std::same_as<Layout, layout_strided>) {
    if (const char* flaw = flaw_in_strides(source.shape(), source.strides())) {
      return flaw;
    }
    if (overlaps_itself(tensor_ref(source))) {
      return "the view's elements overlap";
    }
  }
  return nullptr;
}

} // namespace allsync::detail
