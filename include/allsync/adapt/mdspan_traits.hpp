#pragma once

#include <allsync/tensor/concepts.hpp>

#include <cstddef>
#include <cstdint>

namespace allsync::detail {

/// What the adapters of the standard's mdspan and CUDA's have in common.
template <memory_space Space, bool IsRowMajor>
struct mdspan_traits {
  static constexpr bool is_borrowed = true;

  template <class Mdspan>
  static constexpr auto view(const Mdspan& source) {
    static_assert(Mdspan::is_always_strided(), "allsync: an mdspan's layout must have a stride for each dimension.");
    extents shape;
    extents strides;
    if constexpr (Mdspan::rank() > 0) {
      for (std::size_t axis = 0; axis < Mdspan::rank(); ++axis) {
        shape.push_back(static_cast<std::int64_t>(source.extent(axis)));
        strides.push_back(static_cast<std::int64_t>(source.stride(axis)));
      }
    }
    if constexpr (IsRowMajor) {
      return tensor_view<typename Mdspan::element_type, Space>(source.data_handle(), shape);
    } else {
      return tensor_view<typename Mdspan::element_type, Space, layout_strided>(source.data_handle(), shape, {strides});
    }
  }
};

} // namespace allsync::detail
