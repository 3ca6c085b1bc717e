#include "world.hpp"

void test::on_every_world(const std::function<void(world_type&)>& body) {
  for (const int ranks : {1, 2, 3, 4, 7}) {
    as::threads::run(ranks, [&](world_type& world) {
      INFO("rank " << world.rank() << " of " << ranks);
      world.set_timeout(std::chrono::seconds(60));
      body(world);
    });
  }
}

int main(int argc, char** argv) { return doctest::Context(argc, argv).run(); }
