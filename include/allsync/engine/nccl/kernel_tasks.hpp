#pragma once

#include <allsync/tensor/extents.hpp>
#include <allsync/tensor/tensor_ref.hpp>

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

// What the host tells the kernels. This needs no CUDA compiler.
namespace allsync::nccl {

/// A tensor's strides in a form that device code can read. Without dimensions, it is contiguous.
struct device_layout {
  int rank = 0;
  std::int64_t shape[extents::max_rank]{}; // std::array's members are host code
  std::int64_t strides[extents::max_rank]{};

  device_layout() = default;
  explicit device_layout(const detail::tensor_ref& tensor) : rank(static_cast<int>(tensor.shape.rank())) {
    std::copy(tensor.shape.begin(), tensor.shape.end(), shape);
    std::copy(tensor.strides.begin(), tensor.strides.end(), strides);
  }
};

/// One thread block's share of a packing: some elements of one tensor.
struct tile {
  static constexpr std::size_t bytes = std::size_t{16} << 10;

  std::byte* tensor;
  const device_layout* layout; ///< Null if the tensor is contiguous.
  std::size_t first;           ///< In the tensor.
  std::size_t packed_first;
  std::size_t count;
};

/// The tiles of a bucket, or without them the one tensor of a lone call.
struct tiling {
  const tile* tiles = nullptr;
  std::size_t tile_count = 0;
  std::byte* tensor = nullptr;
  std::size_t size = 0;
  device_layout layout{};
  double scale = 1; ///< For a packing that converts.
};

enum class direction : std::uint8_t { pack, unpack };
using pack_launcher = void (*)(const tiling&, std::size_t element_size, std::byte* packed, direction, cudaStream_t);

/// Folds this rank's own values and those of its peers, which lie `cell_bytes` apart in the inbox, in rank order.
struct fold_task {
  const std::byte* own;
  const std::byte* inbox;
  std::size_t cell_bytes;
  std::byte* result;
  std::size_t bytes;
  int rank;
  int ranks;
};

using fold_launcher = void (*)(const void* op, const fold_task&, cudaStream_t);

using upload_launcher = void (*)(std::byte* to, const std::byte* from, std::size_t bytes, cudaStream_t);

} // namespace allsync::nccl
