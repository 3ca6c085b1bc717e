#include "mpi_baselines.hpp"

#include <mpi.h>

#include <algorithm>
#include <cmath>

namespace bench {

namespace {

/// Sums each 1 MiB bucket, and calls `finish(first, end, scale)` on it.
template <class Finish>
void for_each_summed_bucket(std::span<float> gradients, Finish finish) {
  constexpr std::size_t bucket_size = (std::size_t{1} << 20) / sizeof(float);
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (std::size_t first = 0; first < gradients.size(); first += bucket_size) {
    const std::size_t count = std::min(bucket_size, gradients.size() - first);
    MPI_Allreduce(MPI_IN_PLACE, &gradients[first], static_cast<int>(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    finish(first, first + count, 1.0F / static_cast<float>(ranks));
  }
}

} // namespace

void mpi_bucketed_mean(std::span<float> gradients) {
  for_each_summed_bucket(gradients, [=](std::size_t first, std::size_t end, float scale) {
    for (std::size_t i = first; i < end; ++i) {
      gradients[i] *= scale;
    }
  });
}

void mpi_bucketed_adamw(std::span<float> gradients, float* __restrict weights, float* __restrict means,
                        float* __restrict mean_squares, int step) {
  const auto step_size = static_cast<float>(1e-3 / (1 - std::pow(0.9, step)));
  const auto root_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(0.999, step)));
  for_each_summed_bucket(gradients, [=](std::size_t first, std::size_t end, float scale) {
    for (std::size_t i = first; i < end; ++i) {
      const float gradient = gradients[i] * scale;
      const float mean = means[i] = 0.9F * means[i] + 0.1F * gradient;
      const float mean_square = mean_squares[i] = 0.999F * mean_squares[i] + 0.001F * gradient * gradient;
      weights[i] = weights[i] * (1 - 1e-5F) - step_size * mean / (std::sqrt(mean_square) * root_correction + 1e-8F);
    }
  });
}

} // namespace bench
