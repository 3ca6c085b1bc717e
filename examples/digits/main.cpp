// Trains three tasks on handwritten digits: `digits [ranks]` on threads, or `mpirun -n 6 digits_mpi`.
// With fewer than three ranks, it trains as many tasks as there are ranks.
#include "train.hpp"

#ifdef DIGITS_WITH_MPI
#include <allsync/mpi.hpp>
#endif

#include <cstdio>
#include <cstdlib>
#include <exception>

namespace as = allsync;

int main(int argc, char** argv) try {
  const digits::dataset data = digits::load_dataset();
#ifdef DIGITS_WITH_MPI
  const as::mpi::environment environment(argc, argv);
  digits::train(as::mpi::world(), data);
#else
  as::threads::run(argc > 1 ? std::stoi(argv[1]) : 6, [&](auto& world) { digits::train(world, data); });
#endif
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
