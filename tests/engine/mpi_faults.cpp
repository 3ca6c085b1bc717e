// Runs one scenario that goes wrong. The test that starts it checks what is printed, and that it ends.
#include <allsync/mpi.hpp>

#include <sys/resource.h>

#include <csignal>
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
  if (scenario == "short_memory" && as::mpi::world().rank() == 1) {
    const rlimit tiny{4096, 4096};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tiny);
  }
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
  auto ones = as::allocate<int>(world, 100000);
  std::fill(ones.begin(), ones.end(), 1);
  as::allreduce(world, ones, as::sum);
  std::printf("sum %d\n", ones[99999]);
} catch (const std::exception& problem) {
  std::printf("caught: %s\n", problem.what());
  return EXIT_FAILURE;
}
