// The digits example with one GPU for each rank, and no MPI:
//   torchrun --nproc-per-node 6 --no-python digits_gpu      or      srun -n 6 digits_gpu
// It also runs alone, as one rank.
#include "gpu.cuh"
#include "train.hpp"

#include <cstdio>
#include <cstdlib>
#include <exception>

namespace as = allsync;

int main() try {
  const auto world = as::nccl::world(as::nccl::id_file("digits.nccl-id"));
  const as::nccl::owned_stream stream = as::nccl::make_stream();
  const as::nccl::communicator gpus(world, stream.get());
  digits::train(gpus, digits::load_dataset(), {}, digits::gpu{gpus.stream()});
  gpus.synchronize();
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
