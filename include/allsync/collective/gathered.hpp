#pragma once

#include <allsync/tensor/array.hpp>
#include <allsync/tensor/view.hpp>

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace allsync {

/// The ranks' tensors, joined along their first dimension in rank order.
template <class T, memory_space Space = host_space>
class gathered : public array<T, Space> {
public:
  gathered() = default;
  gathered(array<T, Space> values, std::vector<std::size_t> first_rows)
      : array<T, Space>(std::move(values)), first_rows_(std::move(first_rows)) {}

  /// The rows that came from `rank`.
  tensor_view<T, Space> from(int rank) { return part(this->data(), rank); }
  tensor_view<const T, Space> from(int rank) const { return part(this->data(), rank); }

private:
  template <class Element>
  tensor_view<Element, Space> part(Element* data, int rank) const {
    extents shape = this->shape();
    shape[0] = 1;
    const std::size_t first = first_rows_.at(rank) * shape.product();
    shape[0] = static_cast<std::int64_t>(first_rows_.at(rank + 1) - first_rows_[rank]);
    return {data + first, shape};
  }

  std::vector<std::size_t> first_rows_;
};

template <class T, class Space>
struct tensor_traits<gathered<T, Space>> : tensor_traits<array<T, Space>> {};

} // namespace allsync
