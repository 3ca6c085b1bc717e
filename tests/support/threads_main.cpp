#include "world.hpp"

#ifdef TEST_ON_SIMULATED_HOSTS
#include "simulated_hosts.hpp"
#endif

#ifndef TEST_WORLD_SIZES
#define TEST_WORLD_SIZES 1, 2, 3, 4, 7
#endif

std::optional<test::world_type> test::first_ranks(const world_type& world, int ranks) {
  return world.split(world.rank() < ranks ? 0 : -1);
}

void test::on_every_world(const std::function<void(world_type&)>& body) {
  const auto on_rank = [&](world_type& world) {
    INFO("rank " << world.rank() << " of " << world.size());
    world.set_timeout(std::chrono::seconds(60));
    adds_in_rank_order = !world.control().spans_hosts();
    body(world);
  };
  for (const int ranks : {TEST_WORLD_SIZES}) {
    as::threads::run(ranks, on_rank);
  }
#ifdef TEST_ON_SIMULATED_HOSTS
  network({0, 1, 0, 1, 0, 2}).run(on_rank);
#endif
}

int main(int argc, char** argv) { return doctest::Context(argc, argv).run(); }
