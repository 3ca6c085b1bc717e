#pragma once

#include <cstddef>
#include <span>

// What a careful user writes by hand. These are built with -O3 -march=native.
namespace bench {

/// The mean of a flat gradient buffer, in 1 MiB buckets that are scaled while they are in the cache. Nothing is packed.
void mpi_bucketed_mean(std::span<float> gradients);

/// The same buckets, each followed at once by a vectorised AdamW with PyTorch's defaults.
void mpi_bucketed_adamw(std::span<float> gradients, float* weights, float* means, float* mean_squares, int step);

} // namespace bench
