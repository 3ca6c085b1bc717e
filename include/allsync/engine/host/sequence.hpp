#pragma once

#include <allsync/engine/host/strided_copy.hpp>
#include <allsync/engine/partition.hpp>
#include <allsync/ops/copy.hpp>
#include <allsync/tensor/tensor_ref.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace allsync::host {

/// One tensor of a sequence. It is small, since a bucket may have 100,000.
struct piece {
  std::byte* data;
  std::size_t first; ///< Where it lies in the sequence.
  std::size_t end;
  const detail::tensor_ref* strided; ///< Null if it is contiguous.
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

  explicit sequence(const detail::tensor_ref& tensor) : whole_(tensor) {}

  template <class T, class Layout>
  explicit sequence(const tensor_view<T, host_space, Layout>& source) : whole_(source) {}

  /// Refers to `pieces`, of which there is at least one.
  sequence(dtype element_type, std::span<const piece> pieces)
      : whole_(pieces.front().data, element_type, pieces.back().end), pieces_(pieces) {}

  std::size_t size() const { return whole_.size; }
  dtype type() const { return whole_.type; }
  std::size_t element_size() const { return size_of(type()); }
  std::size_t bytes() const { return size() * element_size(); }

  /// The first element if all of them lie in one block, or else null.
  std::byte* contiguous_data() const {
    return pieces_.size() <= 1 && piece_at(0).strided == nullptr ? whole_.data : nullptr;
  }

  run run_at(std::size_t index) const {
    const piece holder = piece_at(index);
    return {holder.strided == nullptr ? holder.data + (index - holder.first) * element_size() : nullptr,
            holder.end - index};
  }

  /// The same, for a kernel. Tensors too small to be worth a call each count as one strided run.
  run long_run_at(std::size_t index) const {
    constexpr std::size_t shortest = 1024;
    const piece holder = piece_at(index);
    const bool is_short = pieces_.size() > 1 && (holder.end - holder.first) * element_size() < shortest;
    return is_short ? run{nullptr, std::min(size() - index, 8 * shortest / element_size())} : run_at(index);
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
      const run out = long_run_at(range.first);
      const run in = source.long_run_at(next.first);
      const std::size_t count = std::min({range.count, next.count, out.count, in.count});
      if (out.data != nullptr && in.data != nullptr) {
        detail::relay_bytes(out.data, cell, in.data, count * element_size());
      } else {
        write({range.first, count}, cell);
        source.read({next.first, count}, cell);
      }
      cell += count * element_size();
      range = range.after(count);
      next = next.after(count);
    }
    write(range, cell);
    source.read(next, cell);
  }

private:
  /// Algorithms move through a sequence in order, at two places at once, so the last two pieces are tried first.
  piece piece_at(std::size_t index) const {
    if (pieces_.size() <= 1) {
      return !pieces_.empty() ? pieces_.front()
                              : piece{whole_.data, 0, size(), whole_.is_contiguous() ? nullptr : &whole_};
    }
    for (std::size_t& recent : recent_) {
      if (pieces_[recent].first <= index && index <= pieces_[recent].end) {
        while (index == pieces_[recent].end && recent + 1 < pieces_.size()) {
          ++recent;
          fetch_piece(recent + 4);
        }
        return pieces_[recent];
      }
    }
    const auto found =
        std::partition_point(pieces_.begin(), pieces_.end(), [&](const piece& p) { return p.end <= index; });
    recent_ = {static_cast<std::size_t>(found - pieces_.begin()), recent_[0]};
    return *found;
  }

  /// The processor cannot foresee where the next tensors lie.
  void fetch_piece(std::size_t index) const {
    if (index < pieces_.size() && pieces_[index].strided == nullptr) {
      const piece& coming = pieces_[index];
      const std::size_t bytes = std::min<std::size_t>((coming.end - coming.first) * element_size(), 1024);
      for (std::size_t at = 0; at < bytes; at += detail::cache_line) {
        __builtin_prefetch(coming.data + at);
      }
    }
  }

  template <bool Write>
  void copy(detail::index_range range, std::byte* packed, detail::stores how) const {
    const std::size_t width = element_size();
    while (range.count > 0) {
      const piece holder = piece_at(range.first);
      const std::size_t first = range.first - holder.first;
      const std::size_t count = std::min(range.count, holder.end - range.first);
      if (holder.strided != nullptr) {
        strided_copy<Write>(*holder.strided, first, count, packed);
      } else {
        std::byte* elements = holder.data + first * width;
        detail::copy_bytes(Write ? elements : packed, Write ? packed : elements, count * width, how);
      }
      packed += count * width;
      range = range.after(count);
    }
  }

  detail::tensor_ref whole_; ///< With pieces, only their type and size.
  std::span<const piece> pieces_;
  mutable std::array<std::size_t, 2> recent_{};
};

} // namespace allsync::host
