#include "mpi_baselines.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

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

auto adamw_at(int step) {
  const auto step_size = static_cast<float>(1e-3 / (1 - std::pow(0.9, step)));
  const auto root_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(0.999, step)));
  return [=](float gradient, float& weight, float& mean, float& mean_square) {
    mean = 0.9F * mean + 0.1F * gradient;
    mean_square = 0.999F * mean_square + 0.001F * gradient * gradient;
    weight = weight * (1 - 1e-5F) - step_size * mean / (std::sqrt(mean_square) * root_correction + 1e-8F);
  };
}

double sum_of_squares(std::span<const float> values) {
  std::array<float, 32> sums{}; // the compiler may not reorder one sum
  for (; values.size() >= sums.size(); values = values.subspan(sums.size())) {
    for (std::size_t i = 0; i < sums.size(); ++i) {
      sums[i] += values[i] * values[i];
    }
  }
  return std::inner_product(values.begin(), values.end(), values.begin(),
                            std::accumulate(sums.begin(), sums.end(), 0.0));
}

} // namespace

void mpi_bucketed_mean(std::span<float> gradients) {
  for_each_summed_bucket(gradients, [=](std::size_t first, std::size_t end, float scale) {
    for (std::size_t i = first; i < end; ++i) {
      gradients[i] *= scale;
    }
  });
}

void mpi_packed_mean(std::span<const std::span<float>> gradients, std::span<float> bucket) {
  for (auto first = gradients.begin(); first != gradients.end();) {
    auto end = first;
    auto filled = bucket.begin();
    for (; end != gradients.end() && std::ssize(*end) <= bucket.end() - filled; ++end) {
      filled = std::copy(end->begin(), end->end(), filled);
    }
    if (end == first) {
      mpi_bucketed_mean(*first++);
      continue;
    }
    mpi_bucketed_mean({bucket.begin(), filled});
    for (filled = bucket.begin(); first != end; filled += std::ssize(*first++)) {
      std::copy_n(filled, first->size(), first->begin());
    }
  }
}

void flat_trainer::sgd() {
  for_each_summed_bucket(gradients(), [&](std::size_t first, std::size_t end, float scale) {
    update(first, end, scale, [](float gradient, float& weight, float& velocity, float& /*unused*/) {
      weight -= 1e-3F * (velocity = 0.9F * velocity + gradient);
    });
  });
}

void flat_trainer::rmsprop() {
  for_each_summed_bucket(gradients(), [&](std::size_t first, std::size_t end, float scale) {
    update(first, end, scale, [](float gradient, float& weight, float& mean_square, float& /*unused*/) {
      mean_square = 0.99F * mean_square + 0.01F * gradient * gradient;
      weight -= 1e-2F * gradient / (std::sqrt(mean_square) + 1e-8F);
    });
  });
}

void flat_trainer::adamw() {
  for_each_summed_bucket(gradients(), [&, rule = adamw_at(++steps)](std::size_t first, std::size_t end, float scale) {
    update(first, end, scale, rule);
  });
}

void flat_trainer::clipped_adamw() {
  double squares = 0;
  float to_mean = 0;
  for_each_summed_bucket(gradients(), [&](std::size_t first, std::size_t end, float scale) {
    squares += sum_of_squares(gradients().subspan(first, end - first));
    to_mean = scale;
  });
  const double shrinking = std::min(1.0, 1 / (std::sqrt(squares) * to_mean + 1e-6));
  update(0, size_, to_mean * static_cast<float>(shrinking), adamw_at(++steps));
}

template <class Rule>
void flat_trainer::update(std::size_t first, std::size_t end, float scale, Rule rule) {
  const auto run = [&](const float* __restrict gradient, float* __restrict weight, float* __restrict one,
                       float* __restrict other) {
    for (std::size_t i = first; i < end; ++i) {
      rule(gradient[i] * scale, weight[i], one[i], other[i]);
    }
  };
  run(part(0).data(), part(1).data(), part(2).data(), part(3).data());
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
