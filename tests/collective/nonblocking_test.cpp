#include "../support/buffer.hpp"

TEST_CASE("requests take their places among the blocking calls") {
  test::on_every_world([](test::world_type& world) {
    const as::topology topo(world, as::by_key<test::backbone>(0));
    test::buffer<int> sums(world, test::ramp<int>(90000, world.rank() + 1));
    test::buffer<int> copies(world, {world.rank() + 5});
    test::buffer<int> mine(world, {world.rank()});
    test::buffer<int> all(world, test::values<int>(world.size()));
    auto summing = as::iallreduce(topo, as::shared<test::backbone>(sums), as::sum);
    auto copying = as::ibroadcast(world, copies, as::root{world.size() - 1});
    CHECK(as::allreduce_value(world, 1, as::sum) == world.size());
    auto gathering = as::start(world, [&](const auto& comm) { as::allgather(comm, mine, all); });
    while (!gathering.test()) {
      std::this_thread::yield();
    }
    copying.wait();
    summing.wait();
    CHECK(sums.read() == test::ramp<int>(90000, test::triangle(world.size()), world.size()));
    CHECK(copies.read()[0] == world.size() + 4);
    CHECK(all.read() == test::ramp<int>(world.size(), 0));
  });
}

TEST_CASE("a persistent allreduce is checked once and run many times") {
  test::on_ranks(2, [](test::world_type& world) {
    for (const std::size_t count : {1, 5000}) {
      test::buffer<double> data(world, test::values<double>(count, 1));
      auto doubling = as::persistent_allreduce(world, data, as::sum);
      for (int round = 0; round < 5; ++round) {
        doubling.run();
        doubling.start();
        test::check_throws<as::error>([&] { doubling.start(); }, {"still under way"});
        doubling.wait();
      }
      CHECK(data.read() == test::values<double>(count, 1024));
      test::check_throws([&] { (void)as::persistent_allreduce(world, data.view(0, {world.rank()}), as::sum); },
                         {"[0]", "[1]"});
      test::check_throws([&] { as::ibroadcast(world, data, as::root{world.rank()}).wait(); }, {"the root"});
    }
  });
}
