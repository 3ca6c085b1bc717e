#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// What a careful user writes by hand. These are built with -O3 -march=native.
namespace bench {

/// The mean of a flat gradient buffer, in 1 MiB buckets that are scaled while they are in the cache. Nothing is packed.
void mpi_bucketed_mean(std::span<float> gradients);

/// The same buckets, each followed at once by a vectorised AdamW with PyTorch's defaults.
void mpi_bucketed_adamw(std::span<float> gradients, float* weights, float* means, float* mean_squares, int step);

/// Gathers all ranks' rows, and leaves their mean in those rows of `dense`, after clearing the last call's.
void mpi_sparse_mean(std::span<const std::int64_t> rows, std::span<const float> values,
                     std::span<std::int64_t> all_rows, std::span<float> all_values, float* dense);

} // namespace bench
