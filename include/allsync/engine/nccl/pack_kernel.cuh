#pragma once

#include <allsync/engine/nccl/kernel_tasks.hpp>
#include <allsync/engine/nccl/launch_kernel.cuh>
#include <allsync/ops/ops.hpp>

#include <cstddef>
#include <cstdint>

namespace allsync::nccl {

/// Where the element with a logical index lies, in elements.
__device__ inline std::int64_t offset_of(const device_layout* layout, std::size_t index) {
  if (layout == nullptr || layout->rank == 0) {
    return static_cast<std::int64_t>(index);
  }
  auto rest = static_cast<std::int64_t>(index);
  std::int64_t offset = 0;
  for (int dimension = layout->rank - 1; dimension > 0; --dimension) {
    offset += rest % layout->shape[dimension] * layout->strides[dimension];
    rest /= layout->shape[dimension];
  }
  return offset + rest * layout->strides[0];
}

/// A block copies at most one tile. Each thread has all its loads in flight before it stores.
template <class Word>
__device__ void copy_words(Word* to, const Word* from, unsigned count) {
  constexpr unsigned batch = sizeof(Word) == 16 ? 4 : 8;
  for (unsigned first = threadIdx.x; first < count; first += batch * block_threads) {
    Word words[batch];
#pragma unroll
    for (unsigned i = 0; i < batch; ++i) {
      if (first + i * block_threads < count) {
        words[i] = from[first + i * block_threads];
      }
    }
#pragma unroll
    for (unsigned i = 0; i < batch; ++i) {
      if (first + i * block_threads < count) {
        to[first + i * block_threads] = words[i];
      }
    }
  }
}

/// This block's tile.
template <class Element>
__device__ tile own_tile(const tiling& work) {
  constexpr std::size_t length = tile::bytes / sizeof(Element);
  const std::size_t first = blockIdx.x * length;
  return work.tiles != nullptr ? work.tiles[blockIdx.x]
                               : tile{work.tensor, work.layout.rank > 0 ? &work.layout : nullptr, first, first,
                                      work.size - first < length ? work.size - first : length};
}

inline std::size_t tile_count(const tiling& work, std::size_t element_size) {
  return work.tiles != nullptr ? work.tile_count : (work.size * element_size + tile::bytes - 1) / tile::bytes;
}

template <class Element>
__global__ void __launch_bounds__(block_threads)
    pack_kernel(const __grid_constant__ tiling work, Element* packed, direction way) {
  const tile mine = own_tile<Element>(work);
  const auto count = static_cast<unsigned>(mine.count);
  Element* const tensor = reinterpret_cast<Element*>(mine.tensor);
  packed += mine.packed_first;
  if (mine.layout != nullptr) {
    for (unsigned i = threadIdx.x; i < count; i += block_threads) {
      Element& element = tensor[offset_of(mine.layout, mine.first + i)];
      way == direction::pack ? packed[i] = element : element = packed[i];
    }
    return;
  }
  Element* const to = way == direction::pack ? packed : tensor + mine.first;
  const Element* const from = way == direction::pack ? tensor + mine.first : packed;
  constexpr unsigned per_word = sizeof(uint4) / sizeof(Element);
  const bool is_aligned =
      (reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % sizeof(uint4) == 0;
  const unsigned words = is_aligned ? count / per_word : 0;
  copy_words(reinterpret_cast<uint4*>(to), reinterpret_cast<const uint4*>(from), words);
  copy_words(to + words * per_word, from + words * per_word, count - words * per_word);
}

/// An element as bits. A complex number is aligned only as its parts are.
template <class Part, int Parts = 1>
struct element_bits {
  Part parts[Parts];
};

// A template, so that only programs that pack carry the kernels.
template <class = void>
void launch_pack(const tiling& work, std::size_t element_size, std::byte* packed, direction way, cudaStream_t stream) {
  const auto launch = [&]<class Element>(Element) {
    launch_kernel(pack_kernel<Element>, tile_count(work, element_size), stream, work,
                  reinterpret_cast<Element*>(packed), way);
  };
  switch (element_size) {
  case 1: return launch(element_bits<std::uint8_t>{});
  case 2: return launch(element_bits<std::uint16_t>{});
  case 4: return launch(element_bits<std::uint32_t>{});
  case 8: return launch(element_bits<std::uint32_t, 2>{});
  default: return launch(element_bits<std::uint64_t, 2>{});
  }
}

/// Packs, scales and converts in one pass, or unpacks and converts back.
template <class T, class Packed>
__global__ void __launch_bounds__(block_threads)
    convert_kernel(const __grid_constant__ tiling work, Packed* packed, direction way) {
  using real = detail::operand_t<T>;
  const tile mine = own_tile<T>(work);
  const auto scale = static_cast<real>(work.scale);
  for (unsigned i = threadIdx.x; i < mine.count; i += block_threads) {
    T& element = reinterpret_cast<T*>(mine.tensor)[offset_of(mine.layout, mine.first + i)];
    if (way == direction::pack) {
      packed[mine.packed_first + i] = static_cast<Packed>(static_cast<real>(element) * scale);
    } else {
      element = static_cast<T>(packed[mine.packed_first + i]);
    }
  }
}

template <class T, class Packed>
void launch_convert(const tiling& work, std::size_t /*element_size*/, std::byte* packed, direction way,
                    cudaStream_t stream) {
  launch_kernel(convert_kernel<T, Packed>, tile_count(work, sizeof(T)), stream, work, reinterpret_cast<Packed*>(packed),
                way);
}

} // namespace allsync::nccl
