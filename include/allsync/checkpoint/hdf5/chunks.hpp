#pragma once

#include <allsync/checkpoint/hdf5/filters.hpp>
#include <allsync/checkpoint/hdf5/gzip.hpp>
#include <allsync/checkpoint/stored_tensor.hpp>
#include <allsync/engine/partition.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace allsync::detail::h5 {

using point = std::vector<hsize_t>;

/// Elements that follow each other in a dataset, and form a box in it.
struct box {
  point start;
  point count;
  std::size_t offset; ///< Of its bytes, among those of the range that it is part of.
};

/// How one dataset is cut into chunks. Those that are only gzipped, and perhaps shuffled, we pack and unpack ourselves.
class chunking {
public:
  chunking() = default;

  /// `is_native` says that its elements are stored just as they lie in memory.
  chunking(hid_t properties, std::span<const std::int64_t> shape, std::size_t unit, bool is_native)
      : shape_(shape.begin(), shape.end()), chunk_(shape.size(), 1), unit_(unit) {
    constexpr std::size_t most_bytes = 8 << 20;
    if (H5Pget_layout(properties) != H5D_CHUNKED) {
      return;
    }
    H5Pget_chunk(properties, static_cast<int>(chunk_.size()), chunk_.data());
    std::vector<H5Z_filter_t> filters;
    for (const filter& used : filters_of(properties)) {
      filters.push_back(used.id);
      level_ = used.id == H5Z_FILTER_DEFLATE ? static_cast<int>(std::min(used.first_setting, 9U)) : level_;
    }
    unsigned options = 0; // which can leave the chunks at the edges unfiltered
    H5Pget_chunk_opts(properties, &options);
    const bool is_shuffled = filters == std::vector{H5Z_FILTER_SHUFFLE, H5Z_FILTER_DEFLATE};
    planes_ = is_shuffled ? unit : 1;
    is_ours_ = is_native && options == 0 && chunk_bytes() <= most_bytes &&
               (is_shuffled || filters == std::vector{H5Z_FILTER_DEFLATE});
  }

  int gzip_level() const { return level_; }

  /// The number of elements in one band of chunks: the fewest that follow each other and leave no chunk cut.
  std::size_t band() const {
    std::size_t band = 1;
    for (std::size_t dimension = 0; dimension < shape_.size(); ++dimension) {
      band *= band == 1 ? std::min(chunk_[dimension], shape_[dimension]) : shape_[dimension];
    }
    return std::max<std::size_t>(band, 1);
  }

  /// The few boxes that make up some bytes of the dataset, cut so that whole chunks are in boxes of their own.
  std::vector<box> boxes(std::uint64_t offset, std::size_t bytes) const {
    std::vector<box> all;
    for (index_range left{offset / unit_, bytes / unit_}; left.count > 0;) {
      box& next = all.emplace_back(box{point(shape_.size()), point(shape_.size(), 1), left.first * unit_ - offset});
      std::size_t rest = left.first;
      std::size_t size = 1;
      bool grows = true; // as long as the box is whole in all later dimensions
      for (std::size_t dimension = shape_.size(); dimension-- > 0; rest /= shape_[dimension]) {
        const hsize_t start = next.start[dimension] = rest % shape_[dimension];
        if (const hsize_t step = chunk_[dimension]; grows && size <= left.count) {
          hsize_t end = std::min<hsize_t>(shape_[dimension], start + left.count / size);
          end = start % step != 0                                ? std::min<hsize_t>(end, round_up(start, step))
                : end != shape_[dimension] && end - start > step ? end / step * step
                                                                 : end;
          size *= next.count[dimension] = end - start;
        }
        grows = grows && next.count[dimension] == shape_[dimension];
      }
      left = left.after(size);
    }
    return all;
  }

  /// The first corners of the chunks that make up a box, or none if it is the library's to handle.
  std::vector<point> own_chunks(const box& part) const {
    std::vector<point> corners;
    bool is_whole = is_ours_;
    for (std::size_t dimension = 0; dimension < shape_.size(); ++dimension) {
      const hsize_t end = part.start[dimension] + part.count[dimension];
      is_whole = is_whole && part.start[dimension] % chunk_[dimension] == 0 &&
                 (end % chunk_[dimension] == 0 || end == shape_[dimension]);
    }
    for (point corner = part.start; is_whole; is_whole = advance(corner, part, chunk_)) {
      corners.push_back(corner);
    }
    return corners;
  }

  std::vector<std::byte> pack(const box& part, const point& corner, const std::byte* range) const {
    std::vector<std::byte> chunk(chunk_bytes());
    for_each_row(part, corner, [&](std::size_t in_range, std::size_t in_chunk, std::size_t bytes) {
      std::memcpy(&chunk[in_chunk], range + in_range, bytes);
    });
    return deflated(transposed(chunk, planes_), planes_, level_);
  }

  /// Returns whether the chunk was sound.
  bool unpack(const box& part, const point& corner, std::span<const std::byte> packed, std::byte* range) const {
    const std::vector<std::byte> shuffled = inflated(packed, chunk_bytes());
    if (shuffled.empty()) {
      return false;
    }
    const std::vector<std::byte> chunk = transposed(shuffled, shuffled.size() / planes_);
    for_each_row(part, corner, [&](std::size_t in_range, std::size_t in_chunk, std::size_t bytes) {
      std::memcpy(range + in_range, &chunk[in_chunk], bytes);
    });
    return true;
  }

  std::size_t chunk_bytes() const {
    std::size_t bytes = unit_;
    for (const hsize_t extent : chunk_) {
      bytes = __builtin_mul_overflow(bytes, extent, &bytes) ? SIZE_MAX : bytes;
    }
    return bytes;
  }

private:
  /// Moves to the next point of a grid in a box, in row-major order. Returns false after the last.
  static bool advance(point& at, const box& within, const point& steps) {
    for (std::size_t dimension = at.size(); dimension-- > 0; at[dimension] = within.start[dimension]) {
      at[dimension] += steps[dimension];
      if (at[dimension] < within.start[dimension] + within.count[dimension]) {
        return true;
      }
    }
    return false;
  }

  /// Calls `copy(offset in the range, offset in the chunk, bytes)`. A chunk at an edge reaches past the dataset.
  template <class Copy>
  void for_each_row(const box& part, const point& corner, Copy copy) const {
    box inside{corner, chunk_, 0};
    point steps(corner.size(), 1);
    for (std::size_t dimension = 0; dimension < corner.size(); ++dimension) {
      inside.count[dimension] = std::min(chunk_[dimension], shape_[dimension] - corner[dimension]);
    }
    std::size_t length = 1; // a row goes on through the dimensions in which chunk and box are alike
    for (std::size_t dimension = corner.size(); dimension-- > 0;) {
      length *= steps[dimension] = inside.count[dimension];
      if (chunk_[dimension] != part.count[dimension]) {
        break;
      }
    }
    point at = corner;
    for (bool has_more = true; has_more; has_more = advance(at, inside, steps)) {
      std::size_t in_box = 0;
      std::size_t in_chunk = 0;
      for (std::size_t dimension = 0; dimension < at.size(); ++dimension) {
        in_box = in_box * part.count[dimension] + at[dimension] - part.start[dimension];
        in_chunk = in_chunk * chunk_[dimension] + at[dimension] - corner[dimension];
      }
      copy(part.offset + in_box * unit_, in_chunk * unit_, length * unit_);
    }
  }

  point shape_;
  point chunk_;
  std::size_t unit_ = 1;
  std::size_t planes_ = 1;
  int level_ = 0;
  bool is_ours_ = false;
};

} // namespace allsync::detail::h5
