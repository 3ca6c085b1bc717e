#include "../support/world.hpp"

#include <atomic>
#include <thread>

using namespace std::chrono_literals;

TEST_CASE("a late rank ends in a timeout that names it, and the communicator is spent") {
  std::atomic<int> turn = 0;
  as::threads::run(3, [&](auto& world) {
    world.set_timeout(100ms);
    std::vector<float> data(100000, 1);
    const auto call = [&] { as::allreduce(world, data, as::sum); };
    while (turn != world.rank()) {
      std::this_thread::sleep_for(1ms);
    }
    if (world.rank() == 0) {
      test::check_throws<as::timeout_error>(call, {"allreduce in the world (ranks 0-2)", "100 ms", "for ranks 1, 2"});
    } else if (world.rank() == 1) {
      test::check_throws<as::timeout_error>(call, {"100 ms, waiting for rank 2"});
      test::check_throws<as::timeout_error>([&] { as::barrier(world); }, {"spent"});
    } else {
      test::check_throws<as::peer_error>(call, {"ranks 0, 1 gave up waiting for this rank", "error was", "100 ms"});
    }
    ++turn;
    CHECK(data == std::vector<float>(100000, 1));
  });
}

TEST_CASE("groups follow the world's timeout, which can be lifted") {
  as::threads::run(3, [](auto& world) {
    const as::topology topo(world, as::by_block<test::neck>(2));
    CHECK(as::group<test::neck>(topo).timeout() == 10min);
    world.set_timeout(as::no_timeout);
    CHECK(as::group<test::neck>(topo).timeout() == as::no_timeout);
    std::this_thread::sleep_for(20ms * world.rank());
    as::barrier(topo);
    test::check_throws<as::error>([&] { world.set_timeout(0s); }, {"must be positive"});
  });
}

TEST_CASE("a rank that returns early is reported") {
  test::check_throws<as::peer_error>(
      [] {
        as::threads::run(2, [](auto& world) {
          if (world.rank() == 0) {
            as::barrier(world);
          }
        });
      },
      {"barrier", "rank 1", "left"});
}

TEST_CASE("run rethrows the cause, and not what the peers made of it") {
  test::check_throws<std::logic_error>(
      [] {
        as::threads::run(4, [](auto& world) {
          const as::topology topo(world, as::by_block<test::neck>(2));
          if (world.rank() == 3) {
            throw std::logic_error("the cause");
          }
          as::barrier<test::neck>(topo);
          as::barrier(world);
        });
      },
      {"the cause"});
  test::check_throws<as::error>([] { as::threads::run(0, [](auto&) {}); }, {"1 to 1024 ranks"});
}

TEST_CASE("an op that throws in the middle of a call frees the peers") {
  as::threads::run(2, [](auto& world) {
    std::vector<int> data(500000);
    const auto fragile = [&](int a, int b) {
      return world.rank() == 1 ? throw std::range_error("from the op") : a + b;
    };
    test::check_throws<std::runtime_error>([&] { as::allreduce(world, data, fragile); },
                                           {world.rank() == 1 ? "from the op" : "rank 1"});
  });
}

TEST_CASE("a barrier holds every rank back") {
  std::atomic<int> arrivals = 0;
  as::threads::run(4, [&](auto& world) {
    for (int round = 1; round <= 200; ++round) {
      ++arrivals;
      as::barrier(world);
      CHECK(arrivals >= 4 * round);
    }
  });
}

TEST_CASE("a call inside another on the same communicator is refused") {
  as::threads::run(2, [](auto& world) {
    const auto nested = [&](int a, int b) {
      test::check_throws<as::error>([&] { as::barrier(world); }, {"another call"});
      return a + b;
    };
    CHECK(as::allreduce_value(world, 2, nested) == 4);
  });
}
