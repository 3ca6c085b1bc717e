// Trains three tasks on handwritten digits: `digits [ranks]` on threads, or `mpirun -n 6 digits_mpi`.
// With fewer than three ranks, it trains as many tasks as there are ranks. To stop a run and resume it:
//   digits 4 --layout examples/digits/layout.yaml --out run --stop-at 250
//   digits 8 --layout examples/digits/layout.yaml --out run
#include "run.hpp"

#ifdef DIGITS_WITH_MPI
#include <allsync/mpi.hpp>
#else
#include <allsync/engine/threads/run.hpp>
#endif

#include <cstdio>
#include <cstdlib>
#include <exception>

namespace as = allsync;

int main(int argc, char** argv) try {
  digits::run_options options;
  [[maybe_unused]] int ranks = 0;
  for (int at = 1; at < argc; ++at) {
    const std::string word = argv[at];
    if (word == "--layout" && at + 1 < argc) {
      options.layout = argv[++at];
    } else if (word == "--out" && at + 1 < argc) {
      options.folder = argv[++at];
    } else if (word == "--stop-at" && at + 1 < argc) {
      options.stop_at = std::stoi(argv[++at]);
    } else if (word.find_first_not_of("0123456789") == std::string::npos) {
      ranks = std::stoi(word);
    } else {
      throw std::runtime_error("usage: digits [RANKS] [--layout FILE] [--out FOLDER] [--stop-at STEP]");
    }
  }
  const digits::dataset data = digits::load_dataset();
#ifdef DIGITS_WITH_MPI
  const as::mpi::environment environment(argc, argv);
  digits::run(as::mpi::world(), data, options);
#else
  if (ranks == 0) {
    ranks = options.layout.empty() ? 6 : digits::least_ranks(options.layout);
  }
  as::threads::run(ranks, [&](auto& world) { digits::run(world, data, options); });
#endif
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
