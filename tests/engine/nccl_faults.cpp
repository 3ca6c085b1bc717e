// Runs one scenario on two GPU ranks. The test that starts it checks what is printed, and that it ends.
#include "../support/streams.hpp"

#include <allsync/mpi.hpp>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace as = allsync;
using namespace std::chrono_literals;

namespace {

/// Rank 1 makes the call, but its stream never gets to it.
void strand_rank_0(const as::host::communicator& world, std::string_view scenario) {
  const as::nccl::owned_stream stream = as::nccl::make_stream();
  const as::nccl::communicator gpus(world, stream.get());
  auto data = as::allocate<float>(gpus, 1000);
  const auto reduce = [&] { as::allreduce(gpus, data, as::sum); };
  reduce();
  const test::graph step(stream.get(), reduce);
  gpus.synchronize();
  gpus.set_timeout(scenario == "dies" ? 20s : 2s);

  const std::optional<test::gate> closed =
      gpus.rank() == 1 ? std::optional<test::gate>(std::in_place, stream.get()) : std::nullopt;
  if (gpus.rank() == 1) {
    gpus.set_timeout(as::no_timeout);
  }
  scenario == "stalls_in_graph" ? step.replay() : reduce();
  if (gpus.rank() == 1) {
    std::this_thread::sleep_for(scenario == "dies" ? 200ms : 4s);
    std::_Exit(0);
  }
  const auto start = std::chrono::steady_clock::now();
  as::nccl::check(cudaStreamSynchronize(stream.get()), "cudaStreamSynchronize");
  std::printf("freed after %.1f s\n", as::seconds(std::chrono::steady_clock::now() - start).count());
  gpus.synchronize();
}

} // namespace

int main(int argc, char** argv) try {
  const std::string_view scenario = argc > 1 ? argv[1] : "";
  if (scenario == "threads") {
    as::threads::run(2, [](auto& world) { const as::nccl::communicator gpus(world, nullptr); });
  } else if (std::getenv("RANK") != nullptr) {
    strand_rank_0(as::nccl::world(as::nccl::id_file(std::string(scenario) + ".id")), scenario);
  } else {
    const as::mpi::environment environment(argc, argv);
    as::nccl::select_gpu(as::mpi::world().local_rank());
    strand_rank_0(as::mpi::world(), scenario);
  }
} catch (const std::exception& problem) {
  std::printf("caught: %s\n", problem.what());
  return EXIT_FAILURE;
}
