#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// What a careful user writes by hand. These are built with -O3 -march=native.
namespace bench {

/// The mean of a flat gradient buffer, in 1 MiB buckets that are scaled while they are in the cache. Nothing is packed.
void mpi_bucketed_mean(std::span<float> gradients);

/// The same for scattered tensors. Those that fit are packed into `bucket`, and the rest are reduced where they lie.
void mpi_packed_mean(std::span<const std::span<float>> gradients, std::span<float> bucket);

/// A model in flat buffers. Each bucket's mean is followed at once by a vectorised update with PyTorch's defaults.
class flat_trainer {
public:
  explicit flat_trainer(std::size_t size) : size_(size), memory_(4 * (size + gap)) {}

  std::span<float> gradients() { return part(0); }
  std::span<float> weights() { return part(1); }

  void sgd(); ///< With a momentum of 0.9.
  void rmsprop();
  void adamw();
  void clipped_adamw(); ///< To a global norm of 1.

  int steps = 0; ///< Of AdamW.

private:
  /// Each part starts at another place in its page, or the four streams would evict each other from the cache.
  static constexpr std::size_t gap = 208;

  std::span<float> part(std::size_t index) { return std::span(memory_).subspan(index * (size_ + gap), size_); }
  template <class Rule>
  void update(std::size_t first, std::size_t end, float scale, Rule rule);

  std::size_t size_;
  std::vector<float> memory_;
};

/// Gathers all ranks' rows, and leaves their mean in those rows of `dense`, after clearing the last call's.
void mpi_sparse_mean(std::span<const std::int64_t> rows, std::span<const float> values,
                     std::span<std::int64_t> all_rows, std::span<float> all_values, float* dense);

} // namespace bench
