#pragma once

#include <allsync/tensor/extents.hpp>

#include <cstddef>
#include <cstdint>

// Ranks that all keep a tensor's dimensions in one order, such as by columns, can combine it as it lies in memory.
namespace allsync::detail {

/// The dimensions from the greatest stride to the least, after those of one element, whose strides mean nothing. It is
/// empty if that is the logical order.
inline extents memory_order_of(const extents& shape, const extents& strides) {
  const auto key = [&](std::int64_t axis) { return shape[axis] == 1 ? INT64_MAX : strides[axis]; };
  extents order;
  bool is_logical = true;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    order.push_back(0);
    std::size_t at = axis;
    for (; at > 0 && key(order[at - 1]) < key(static_cast<std::int64_t>(axis)); --at) {
      order[at] = order[at - 1];
      is_logical = is_logical && shape[axis] == 1;
    }
    order[at] = static_cast<std::int64_t>(axis);
  }
  return is_logical ? extents() : order;
}

inline extents permuted(const extents& values, const extents& order) {
  extents ordered = values;
  for (std::size_t at = 0; at < order.rank(); ++at) {
    ordered[at] = values[order[at]];
  }
  return ordered;
}

/// The same memory, with the dimensions in `order`.
template <class View>
View permuted(const View& strided, const extents& order) {
  return {strided.data(), permuted(strided.shape(), order), {permuted(strided.strides(), order)}};
}

/// One number for an order, for the ranks to compare.
inline std::uint64_t code_of(const extents& order) {
  std::uint64_t code = 0;
  for (const std::int64_t axis : order) {
    code = code * (extents::max_rank + 1) + static_cast<std::uint64_t>(axis) + 1;
  }
  return code;
}

} // namespace allsync::detail
