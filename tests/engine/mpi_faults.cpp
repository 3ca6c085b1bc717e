// Runs one scenario that ends the job. The test that starts it checks what is printed, and that it ends.
#include <allsync/mpi.hpp>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <vector>

namespace as = allsync;
using namespace std::chrono_literals;

int main(int argc, char** argv) try {
  const std::string_view scenario = argc > 1 ? argv[1] : "";
  const as::mpi::environment environment(argc, argv);
  const as::mpi::communicator world(MPI_COMM_WORLD, {.shared_memory = scenario != "late_by_messages"});
  world.set_timeout(scenario.starts_with("late") ? 500ms : 60s);
  if (world.rank() == 1) {
    if (scenario == "returns") {
      return 0;
    }
    if (scenario.starts_with("late")) {
      std::this_thread::sleep_for(10min);
    }
  }
  std::printf("sum %d\n", as::allreduce_value(world, 1, as::sum));
} catch (const std::exception& problem) {
  std::printf("caught: %s\n", problem.what());
  return EXIT_FAILURE;
}
