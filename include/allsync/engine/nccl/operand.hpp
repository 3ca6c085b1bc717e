#pragma once

#include <allsync/engine/nccl/kernels.hpp>
#include <allsync/engine/nccl/native.hpp>
#include <allsync/tensor/tensor_ref.hpp>

#include <cstddef>
#include <optional>
#include <type_traits>

namespace allsync::nccl {

/// A tensor or a bucket, as NCCL's calls see it: one block of memory, or something that a kernel packs into one.
struct operand {
  std::byte* data = nullptr; ///< If it needs no packing.
  std::size_t size = 0;
  std::size_t element_size = 1;
  pack_launcher pack = nullptr;
  tiling tiles{};
  bool is_vetted = false;      ///< A bucket's addresses and placement are checked once, when it is made.
  bool must_be_copied = false; ///< It is registered with NCCL in a way that its peers' are not.

  operand() = default;

  template <class T, class Layout>
  explicit operand(const tensor_view<T, device_space, Layout>& source) : size(source.size()), element_size(sizeof(T)) {
    const detail::tensor_ref tensor(source);
    data = tensor.data;
    if constexpr (std::same_as<Layout, layout_strided>) {
      if (!tensor.is_contiguous()) {
        pack = packing_kernel<T>();
        tiles = {.tensor = tensor.data, .size = size, .layout = device_layout(tensor)};
      }
    }
  }

  std::size_t bytes() const { return size * element_size; }
};

/// NCCL's own call where that is right, and our kernel otherwise. It refers to the op, which must outlive it.
struct reduction {
  std::optional<native_reduction> native;
  fold_launcher fold = nullptr;
  const void* op;
  bool keeps_a_lone_value;

  template <class T, class Op, accumulation Accumulation>
  reduction(std::type_identity<T> /*element*/, const Op& combine, Accumulation /*how*/)
      : op(&combine), keeps_a_lone_value(detail::keeps_a_lone_value<T, Op>) {
    if constexpr (constexpr auto right = right_reduction<T, Op, Accumulation>(); right.has_value()) {
      native = right;
    } else {
      fold = folding_kernel<T, Op>();
    }
  }
};

} // namespace allsync::nccl
