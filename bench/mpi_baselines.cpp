#include "mpi_baselines.hpp"

#include <mpi.h>

#include <algorithm>

namespace bench {

constexpr std::size_t bucket_size = (std::size_t{1} << 20) / sizeof(float);

void mpi_bucketed_mean(std::span<float> gradients) {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const float scale = 1.0F / static_cast<float>(ranks);
  for (std::size_t first = 0; first < gradients.size(); first += bucket_size) {
    const std::span<float> bucket = gradients.subspan(first, std::min(bucket_size, gradients.size() - first));
    MPI_Allreduce(MPI_IN_PLACE, bucket.data(), static_cast<int>(bucket.size()), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    for (float& value : bucket) {
      value *= scale;
    }
  }
}

} // namespace bench
