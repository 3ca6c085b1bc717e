#pragma once

#include <allsync/tensor/tensor_ref.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <vector>

namespace allsync::detail {

struct address_range {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  bool intersects(const address_range& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
  friend bool operator==(const address_range&, const address_range&) = default;
};

/// From a tensor's lowest byte to past its highest.
inline address_range hull_of(const tensor_ref& tensor) {
  const auto origin = reinterpret_cast<std::uintptr_t>(tensor.data);
  address_range hull{origin, origin + (tensor.is_contiguous() ? tensor.bytes() : size_of(tensor.type))};
  for (std::size_t dimension = 0; dimension < tensor.shape.rank(); ++dimension) {
    const std::int64_t reach = (tensor.shape[dimension] - 1) * tensor.strides[dimension];
    (reach < 0 ? hull.begin : hull.end) += static_cast<std::uintptr_t>(reach) * size_of(tensor.type);
  }
  return hull;
}

/// True if each stride steps over all that the smaller ones reach, as in every slice or transpose of a dense tensor.
inline bool has_nested_strides(const tensor_ref& tensor) {
  for (std::size_t outer = 0; outer < tensor.shape.rank(); ++outer) {
    const std::int64_t stride = std::abs(tensor.strides[outer]);
    std::int64_t reach = 0;
    for (std::size_t inner = 0; inner < tensor.shape.rank(); ++inner) {
      if (inner != outer && std::abs(tensor.strides[inner]) <= stride) {
        reach += (tensor.shape[inner] - 1) * std::abs(tensor.strides[inner]);
      }
    }
    if (stride <= reach) {
      return false;
    }
  }
  return true;
}

/// The bytes that a tensor covers, as ascending ranges that neither touch nor overlap.
[[gnu::cold]] inline std::vector<address_range> footprint_of(const tensor_ref& tensor) {
  const address_range hull = hull_of(tensor);
  if (hull.end - hull.begin == tensor.bytes() && has_nested_strides(tensor)) {
    return {hull};
  }
  std::vector<address_range> ranges;
  const std::size_t element_size = size_of(tensor.type);
  tensor.for_each_row(0, tensor.size, [&](const std::byte* row, std::size_t count, std::int64_t stride) {
    const std::size_t run = stride == static_cast<std::int64_t>(element_size) ? count : 1;
    for (std::size_t i = 0; i < count; i += run) {
      const auto begin = reinterpret_cast<std::uintptr_t>(row) + i * static_cast<std::uintptr_t>(stride);
      ranges.push_back({begin, begin + run * element_size});
    }
  });
  std::sort(ranges.begin(), ranges.end(), [](const auto& a, const auto& b) { return a.begin < b.begin; });
  std::size_t last = 0;
  for (const address_range& range : ranges) {
    if (range.begin > ranges[last].end) {
      ranges[++last] = range;
    }
    ranges[last].end = std::max(ranges[last].end, range.end);
  }
  ranges.resize(last + 1);
  return ranges;
}

/// True if two of a tensor's elements share memory. It is exact: interleaved strides that never meet pass.
inline bool overlaps_itself(const tensor_ref& tensor) {
  if (has_nested_strides(tensor)) {
    return false;
  }
  if (const address_range hull = hull_of(tensor); hull.end - hull.begin < tensor.bytes()) {
    return true;
  }
  std::size_t covered = 0;
  for (const address_range& range : footprint_of(tensor)) {
    covered += range.end - range.begin;
  }
  return covered < tensor.bytes();
}

/// True if two tensors share a byte. It is exact: two columns of one matrix do not.
inline bool share_memory(const tensor_ref& a, const tensor_ref& b) {
  if (!hull_of(a).intersects(hull_of(b))) {
    return false;
  }
  const auto left = footprint_of(a);
  const auto right = footprint_of(b);
  for (auto l = left.begin(), r = right.begin(); l != left.end() && r != right.end();) {
    if (l->intersects(*r)) {
      return true;
    }
    ++(l->end < r->end ? l : r);
  }
  return false;
}

} // namespace allsync::detail
