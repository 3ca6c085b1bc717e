#include "world.hpp"

#include <allsync/mpi.hpp>

#include <cstdlib>
#include <map>

namespace {
test::world_type* gpus = nullptr;
std::map<int, std::optional<test::world_type>> splits;
} // namespace

std::optional<test::world_type> test::first_ranks(const world_type& world, int ranks) {
  return splits.contains(ranks) ? splits[ranks] : splits[ranks] = world.split(world.rank() < ranks ? 0 : -1);
}

void test::on_every_world(const std::function<void(world_type&)>& body) {
  INFO("rank " << gpus->rank() << " of " << gpus->size());
  body(*gpus);
  gpus->synchronize();
  as::barrier(*gpus);
}

int main(int argc, char** argv) try {
  const as::mpi::environment environment(argc, argv);
  const as::mpi::communicator world = as::mpi::world();
  world.set_timeout(std::chrono::seconds(60));
  as::nccl::select_gpu(world.local_rank());
  const as::nccl::owned_stream stream = as::nccl::make_stream();
  test::world_type communicator(world, stream.get());
  gpus = &communicator;
  doctest::Context context(argc, argv);
  context.setOption("minimal", world.rank() != 0);
  const int status = context.run();
  splits.clear();
  return status;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
