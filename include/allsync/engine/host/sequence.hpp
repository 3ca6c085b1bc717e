#pragma once

#include <allsync/engine/partition.hpp>
#include <allsync/ops/copy.hpp>
#include <allsync/tensor/tensor_ref.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace allsync::host {

/// One tensor of a sequence, and the index at which it ends there.
struct piece {
  detail::tensor_ref tensor;
  std::size_t end = 0;
};

/// One tensor, or several of one type end to end, addressed by logical index. The host algorithms read and write users'
/// memory only through this, so a strided view or a bucket of scattered tensors needs no packing of its own.
class sequence {
public:
  /// The elements from some index to the end of their tensor. `data` is null if they are strided.
  struct run {
    std::byte* data;
    std::size_t count;
  };

  explicit sequence(const detail::tensor_ref& tensor) : only_{tensor, tensor.size} {}

  template <class T, class Layout>
  explicit sequence(const tensor_view<T, host_space, Layout>& source)
      : only_{detail::tensor_ref(source), source.size()} {}

  /// Refers to `pieces`, of which there is at least one.
  explicit sequence(std::span<const piece> pieces) : only_(pieces.back()), pieces_(pieces) {}

  std::size_t size() const { return only_.end; }
  dtype type() const { return only_.tensor.type; }
  std::size_t element_size() const { return size_of(type()); }
  std::size_t bytes() const { return size() * element_size(); }

  /// The first element if all of them lie in one block, or else null.
  std::byte* contiguous_data() const {
    return pieces_.size() <= 1 && only_.tensor.is_contiguous() ? only_.tensor.data : nullptr;
  }

  run run_at(std::size_t index) const {
    const piece& holder = piece_at(index);
    const std::size_t left = holder.end - index;
    const detail::tensor_ref& tensor = holder.tensor;
    return {tensor.is_contiguous() ? tensor.data + (tensor.size - left) * element_size() : nullptr, left};
  }

  void read(detail::index_range range, std::byte* out, detail::stores how = detail::stores::cached) const {
    copy<false>(range, out, how);
  }
  void write(detail::index_range range, const std::byte* in, detail::stores how = detail::stores::cached) const {
    copy<true>(range, const_cast<std::byte*>(in), how);
  }

  /// Writes `range` from `cell`, and then reads `next` of `source` into it.
  void write_and_refill(detail::index_range range, std::byte* cell, const sequence& source,
                        detail::index_range next) const {
    while (range.count > 0 && next.count > 0) {
      const run out = run_at(range.first);
      const run in = source.run_at(next.first);
      if (out.data == nullptr || in.data == nullptr) {
        break;
      }
      const std::size_t count = std::min({range.count, next.count, out.count, in.count});
      detail::relay_bytes(out.data, cell, in.data, count * element_size());
      cell += count * element_size();
      range = range.after(count);
      next = next.after(count);
    }
    write(range, cell);
    source.read(next, cell);
  }

private:
  const piece& piece_at(std::size_t index) const {
    return pieces_.empty()
               ? only_
               : *std::partition_point(pieces_.begin(), pieces_.end(), [&](const piece& p) { return p.end <= index; });
  }

  template <bool Write>
  static void copy_bytes(std::byte* element, std::byte* packed, std::size_t bytes) {
    std::memcpy(Write ? element : packed, Write ? packed : element, bytes);
  }

  template <bool Write>
  void copy(detail::index_range range, std::byte* packed, detail::stores how) const {
    const std::size_t width = element_size();
    for (const piece* holder = range.count > 0 ? &piece_at(range.first) : nullptr; range.count > 0; ++holder) {
      const detail::tensor_ref& tensor = holder->tensor;
      const std::size_t first = range.first - (holder->end - tensor.size);
      const std::size_t count = std::min(range.count, tensor.size - first);
      if (!tensor.is_contiguous()) {
        copy_strided<Write>(tensor, first, count, packed);
      } else if (count > 0) {
        std::byte* elements = tensor.data + first * width;
        detail::copy_bytes(Write ? elements : packed, Write ? packed : elements, count * width, how);
      }
      packed += count * width;
      range = range.after(count);
    }
  }

  template <bool Write, std::size_t Width>
  static void copy_row(std::byte* row, std::size_t count, std::int64_t stride, std::byte* packed) {
    for (std::size_t i = 0; i < count; ++i) {
      copy_bytes<Write>(row + static_cast<std::int64_t>(i) * stride, packed + i * Width, Width);
    }
  }

  template <bool Write>
  [[gnu::noinline]] static void copy_strided(const detail::tensor_ref& tensor, std::size_t first, std::size_t count,
                                             std::byte* packed) {
    const std::size_t width = size_of(tensor.type);
    constexpr std::array by_width{copy_row<Write, 1>, copy_row<Write, 2>, copy_row<Write, 4>, copy_row<Write, 8>,
                                  copy_row<Write, 16>};
    const auto copy_elements = by_width[static_cast<std::size_t>(std::countr_zero(width))];
    tensor.for_each_row(first, count, [&](std::byte* row, std::size_t length, std::int64_t stride) {
      if (stride == static_cast<std::int64_t>(width)) {
        copy_bytes<Write>(row, packed, length * width);
      } else {
        copy_elements(row, length, stride, packed);
      }
      packed += length * width;
    });
  }

  piece only_; ///< The last piece, where there are several.
  std::span<const piece> pieces_;
};

} // namespace allsync::host
