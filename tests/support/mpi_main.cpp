#include "mpi_world.hpp"

#include <cstdlib>
#include <map>

as::mpi::communicator& test::mpi_world() {
  static as::mpi::communicator world(
      MPI_COMM_WORLD,
      {.timeout = std::chrono::seconds(60), .shared_memory = std::getenv("TEST_WITHOUT_SHARED_MEMORY") == nullptr});
  return world;
}

/// Made once: MPICH spins while it splits, which is slow with more ranks than cores.
std::optional<test::world_type> test::first_ranks(const world_type& world, int ranks) {
  static std::map<int, std::optional<world_type>> splits;
  return splits.contains(ranks) ? splits[ranks] : splits[ranks] = world.split(world.rank() < ranks ? 0 : -1);
}

void test::on_every_world(const std::function<void(world_type&)>& body) {
  INFO("rank " << mpi_world().rank() << " of " << mpi_world().size());
  adds_in_rank_order = !mpi_world().control().spans_hosts();
  body(mpi_world());
  as::barrier(mpi_world());
}

int main(int argc, char** argv) try {
#ifdef TEST_FAULTS
  if (argc > 1 && std::string_view(argv[1]) == "fault") {
    return test::play_fault(argc, argv);
  }
#endif
  if (std::getenv("TEST_WITHOUT_MPI_THREADS") != nullptr) { // the program starts MPI, and ends it before its statics
    MPI_Init(&argc, &argv);
    test::mpi_world();
    std::atexit([] { MPI_Finalize(); });
  }
  const as::mpi::environment environment(argc, argv);
  doctest::Context context(argc, argv);
  context.setOption("minimal", test::mpi_world().rank() != 0);
  return context.run();
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
