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

void mpi_sparse_mean(std::span<const std::int64_t> rows, std::span<const float> values,
                     std::span<std::int64_t> all_rows, std::span<float> all_values, float* dense) {
  const std::size_t width = values.size() / rows.size();
  for (const std::int64_t row : all_rows) {
    std::fill_n(dense + row * width, width, 0.0F);
  }
  const auto count = static_cast<int>(rows.size());
  MPI_Allgather(rows.data(), count, MPI_INT64_T, all_rows.data(), count, MPI_INT64_T, MPI_COMM_WORLD);
  const auto size = static_cast<int>(values.size());
  MPI_Allgather(values.data(), size, MPI_FLOAT, all_values.data(), size, MPI_FLOAT, MPI_COMM_WORLD);
  const float scale = static_cast<float>(rows.size()) / static_cast<float>(all_rows.size());
  for (std::size_t input = 0; input < all_rows.size(); ++input) {
    for (std::size_t i = 0; i < width; ++i) {
      dense[all_rows[input] * width + i] += all_values[input * width + i] * scale;
    }
  }
}

} // namespace bench
