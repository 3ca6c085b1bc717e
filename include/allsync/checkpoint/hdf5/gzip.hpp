#pragma once

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <vector>

// What HDF5's shuffle and gzip filters do to a chunk, for threads that need not wait for the library.
namespace allsync::detail::h5 {

/// Reads `in` as rows of `columns` bytes, and writes its columns one after the other.
inline std::vector<std::byte> transposed(std::span<const std::byte> in, std::size_t columns) {
  const std::size_t rows = in.size() / columns;
  std::vector<std::byte> out(in.size());
  const std::byte* const from = in.data();
  std::byte* const to = out.data();
  const bool is_tall = rows > columns; // the inner loop takes the long side
  const std::size_t from_step = is_tall ? columns : 1;
  const std::size_t to_step = is_tall ? 1 : rows;
  for (std::size_t outer = 0; outer < std::min(rows, columns); ++outer) {
    const std::byte* source = from + outer * (is_tall ? 1 : columns);
    std::byte* target = to + outer * (is_tall ? rows : 1);
    for (std::size_t inner = 0; inner < std::max(rows, columns); ++inner) {
      target[inner * to_step] = source[inner * from_step];
    }
  }
  return out;
}

/// Whether no value is much more common than the rest.
inline bool is_even(std::span<const std::byte> bytes) {
  std::array<std::size_t, 256> counts{};
  for (const std::byte value : bytes) {
    ++counts[static_cast<std::size_t>(value)];
  }
  return *std::max_element(counts.begin(), counts.end()) < bytes.size() / 128;
}

/// `bytes` has `planes` parts, one for each byte of an element. The low bytes of floats are noise, on which gzip would
/// spend most of its time for nothing, so a plane is stored as it is if its start did not shrink and the rest is even.
inline std::vector<std::byte> deflated(std::span<const std::byte> bytes, std::size_t planes, int level) {
  constexpr std::size_t trial = 16 << 10;
  z_stream stream{};
  if (deflateInit(&stream, level) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_streamp)> owner(&stream, deflateEnd);
  std::vector<std::byte> out(bytes.size() + bytes.size() / 4 + 64 * (planes + 1));
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  const auto feed = [&](std::span<const std::byte> part, int part_level) {
    const uLong before = stream.total_out;
    deflateParams(&stream, part_level, Z_DEFAULT_STRATEGY);
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(part.data()));
    stream.avail_in = static_cast<uInt>(part.size());
    deflate(&stream, Z_BLOCK);
    return stream.total_out - before;
  };
  const std::size_t length = bytes.size() / planes > 2 * trial ? bytes.size() / planes : bytes.size();
  for (std::size_t at = 0; at < bytes.size(); at += length) {
    const std::size_t start = length > 2 * trial ? trial : length;
    const std::span<const std::byte> rest = bytes.subspan(at + start, length - start);
    const bool has_shrunk = feed(bytes.subspan(at, start), level) < start - start / 100;
    feed(rest, has_shrunk || !is_even(rest) ? level : 0);
  }
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END || stream.total_in != bytes.size()) {
    throw std::bad_alloc();
  }
  out.resize(stream.total_out);
  return out;
}

/// Empty if it is corrupt, or does not come to `size` bytes.
inline std::vector<std::byte> inflated(std::span<const std::byte> bytes, std::size_t size) {
  std::vector<std::byte> out(size);
  uLongf length = size;
  const int status = uncompress(reinterpret_cast<Bytef*>(out.data()), &length,
                                reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  out.resize(status == Z_OK && length == size ? size : 0);
  return out;
}

} // namespace allsync::detail::h5
