#pragma once

#include <allsync/ops/instruction_set.hpp>
#include <allsync/tensor/tensor_ref.hpp>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Copies between a strided tensor and packed memory. With `Write`, the tensor is the target.
namespace allsync::host {

/// Rows of a tensor, each of which starts one element after the last, as in a transpose.
struct band {
  static constexpr std::size_t full_height = 8;

  std::byte* data = nullptr;
  std::size_t length = 0;
  std::int64_t stride = 0; ///< Along a row, in bytes.
  std::size_t height = 0;
};

template <bool Write>
[[gnu::always_inline]] inline void copy_elements(std::byte* strided, std::byte* packed, std::size_t bytes) {
  std::memcpy(Write ? strided : packed, Write ? packed : strided, bytes);
}

/// A full band goes by columns, which uses a cache line of the tensor while it is there.
template <bool Write, std::size_t Width>
void copy_band(const band rows, std::byte* packed) {
  const auto copy = [&](std::size_t row, std::size_t column) {
    copy_elements<Write>(rows.data + row * Width + static_cast<std::int64_t>(column) * rows.stride,
                         packed + (row * rows.length + column) * Width, Width);
  };
  for (std::size_t column = 0; column < rows.length && rows.height == band::full_height; ++column) {
    ALLSYNC_UNROLL
    for (std::size_t row = 0; row < band::full_height; ++row) {
      copy(row, column);
    }
  }
  for (std::size_t row = 0; row < rows.height % band::full_height; ++row) {
    ALLSYNC_UNROLL
    for (std::size_t column = 0; column < rows.length; ++column) {
      copy(row, column);
    }
  }
}

/// Copies elements `first` to `first + count`.
template <bool Write>
[[gnu::noinline]] void strided_copy(const detail::tensor_ref& tensor, std::size_t first, std::size_t count,
                                    std::byte* packed) {
  const std::size_t width = size_of(tensor.type);
  constexpr std::array by_width{copy_band<Write, 1>, copy_band<Write, 2>, copy_band<Write, 4>, copy_band<Write, 8>,
                                copy_band<Write, 16>};
  band open;
  const auto close = [&] {
    by_width[static_cast<std::size_t>(std::countr_zero(width))](open, packed);
    packed += open.height * open.length * width;
  };
  tensor.for_each_row(first, count, [&](std::byte* row, std::size_t length, std::int64_t stride) {
    if (stride == static_cast<std::int64_t>(width)) {
      copy_elements<Write>(row, packed, length * width);
      packed += length * width;
    } else if (length == open.length && open.height < band::full_height && row == open.data + open.height * width) {
      ++open.height;
    } else {
      close();
      open = {row, length, stride, 1};
    }
  });
  close();
}

} // namespace allsync::host
