// What is particular to groups that span hosts. The common suite checks their results too.
#include "../support/buffer.hpp"
#include "../support/simulated_hosts.hpp"

#include <latch>
#include <numeric>
#include <random>

namespace {

/// The bytes that all ranks together send between hosts in `work`.
std::size_t bytes_between_hosts(test::network& net, test::world_type& world, const std::function<void()>& work) {
  const test::network::traffic before = net.sent_by(world.rank());
  work();
  return as::allreduce_value(world, (net.sent_by(world.rank()) - before).bytes, as::sum);
}

} // namespace

TEST_CASE("each collective sends the least that it can between unequal hosts") {
  test::network net({0, 1, 0, 2, 0, 1});
  net.run([&](test::world_type& world) {
    constexpr std::size_t count = std::size_t{6} * 65536;
    std::vector<float> data(count);
    std::vector<float> part(count / 6);
    std::vector<as::bfloat16> halves(count);
    const auto check_copies = [&](double copies, const std::function<void()>& work) {
      const auto sent = static_cast<double>(bytes_between_hosts(net, world, work));
      CHECK(sent / sizeof(float) / count == doctest::Approx(copies).epsilon(0.005));
    };
    check_copies(4, [&] { as::allreduce(world, data, as::mean); });
    check_copies(4, [&] { as::allreduce(world, data, as::max); });
    check_copies(2, [&] { as::allreduce(world, data, as::mean, as::wire<as::bfloat16>); });
    check_copies(3, [&] { as::allreduce(world, halves, as::mean); }); // partial sums are float32
    check_copies(2, [&] { as::broadcast(world, data, as::root{3}); });
    check_copies(2, [&] { as::reduce_scatter(world, data, part, as::sum); });
    check_copies(2, [&] { as::allgather(world, part, data); });
    check_copies(0.5, [&] { as::gather(world, part, data); });
    check_copies(2.5, [&] { as::reduce(world, data, as::sum); }); // the owners elsewhere send their results on

    as::model model{as::topology(world)};
    as::parameter<as::global, float>(model, "w", {count});
    model.commit();
    CHECK(model.plan().buckets.front().path == "shared memory within hosts, messages between them");
    for (const bool overlap : {false, true}) {
      as::optimizer optimizer(model, as::sgd{.momentum = 0.9}, {.overlap = overlap});
      check_copies(overlap ? 4 : 6, [&] { optimizer.step(); }); // the model's very first step broadcasts too
      check_copies(4, [&] { optimizer.step(); });
      const int sharers = overlap ? std::array{3, 2, 3, 1, 3, 2}[world.rank()] : 6;
      CHECK(optimizer.state_bytes() == count * sizeof(float) / sharers);
    }
  });
}

TEST_CASE("random placements give right results, with many slices in a row and few") {
  for (int seed = 0; seed < 6; ++seed) {
    std::mt19937 random(seed);
    std::vector<int> hosts(2 + random() % 11);
    std::generate(hosts.begin(), hosts.end(), [&] { return random() % (1 + hosts.size() / 2); });
    test::network(hosts).run([&](test::world_type& world) {
      INFO("seed " << seed);
      const int size = world.size();
      for (const std::size_t count : {7U, 300U, 5000U, 200'001U}) {
        std::vector<int> data = test::ramp<int>(count, world.rank());
        as::allreduce(world, data, as::sum);
        const int sum_of_ranks = size * (size - 1) / 2;
        CHECK(data == test::ramp<int>(count, sum_of_ranks, size));
        data = test::ramp<int>(count, world.rank());
        as::broadcast(world, data, as::root{size - 1});
        CHECK(data == test::ramp<int>(count, size - 1));
      }
    });
  }
}

TEST_CASE("across hosts, a user's op keeps rank order and 16-bit means stay in range") {
  test::network({0, 1, 0, 1, 1}).run([](test::world_type& world) {
    std::vector<int> digits(9000, world.rank() + 1);
    as::allreduce(world, digits, [](int a, int b) { return 10 * a + b; });
    CHECK(digits == std::vector(9000, 12345));
    const auto check_mean_of_equals = [&](auto value) {
      std::vector data(9000, value);
      as::allreduce(world, data, as::mean);
      CHECK(data == std::vector(9000, value));
    };
    for (const std::uint16_t bits : std::array<std::uint16_t, 2>{1, 0x7bff}) {
      check_mean_of_equals(as::float16::from_bits(bits));
    }
    for (const std::uint16_t bits : std::array<std::uint16_t, 2>{1, 0x7f7f}) {
      check_mean_of_equals(as::bfloat16::from_bits(bits));
    }
    check_mean_of_equals((std::int64_t{1} << 62) + 1);
  });
}

TEST_CASE("a large call's check is one message each way, and a small or a persistent call has none") {
  test::network net({0, 1});
  net.run([&](test::world_type& world) {
    const auto messages_in = [&](const std::function<void()>& work) {
      const test::network::traffic before = net.sent_by(world.rank());
      work();
      return (net.sent_by(world.rank()) - before).messages;
    };
    for (const std::size_t count : {1U, 1000U, 100'000U}) {
      std::vector<float> data(count);
      auto persistent = as::persistent_allreduce(world, data, as::sum);
      const std::size_t checked_once = messages_in([&] { persistent.run(); });
      CHECK(messages_in([&] { as::allreduce(world, data, as::sum); }) == checked_once + (count < 100'000 ? 0 : 1));
      CHECK(checked_once == (count < 100'000 ? 1 : 8));
    }
  });
}

TEST_CASE("swapping calls that were compared in advance is an error on every rank") {
  for (const std::vector<int>& hosts : {std::vector{0, 1}, {0, 0, 1, 1}}) {
    for (const std::size_t count : {100U, 100'000U}) {
      test::network(hosts).run([&](test::world_type& world) {
        std::vector<float> data(count);
        std::vector<float> other_data(count);
        // A slow rank may hear of the failure while it is still in the call before.
        const auto swap_calls = [&] {
          auto sum = as::persistent_allreduce(world, data, as::sum);
          auto other = as::persistent_allreduce(world, other_data, as::sum);
          (world.rank() == 1 ? other : sum).run();
        };
        test::check_throws<as::error>(swap_calls,
                                      {count == 100 ? "rank 1 has persistent since #" : "skipped or swapped"});
      });
    }
  }
}

TEST_CASE("with overlap, hosts whose weights differ take the first rank's") {
  test::network({0, 1, 1, 0, 0}).run([](test::world_type& world) {
    std::vector<float> weights(1001, static_cast<float>(world.rank()));
    std::vector<float> gradient(weights.size());
    as::model model{as::topology(world)};
    model.parameter("w", as::shared<as::global>(weights), gradient);
    model.commit();
    as::optimizer optimizer(model, as::sgd{.lr = 1}, {.overlap = true});
    for (const float expected : {-1.0F, -2.0F}) {
      std::fill(gradient.begin(), gradient.end(), 1.0F);
      optimizer.step();
      CHECK(weights == std::vector(weights.size(), expected));
      weights.back() += world.rank() == 2 ? 5.0F : 0.0F;
    }
  });
}

TEST_CASE("all ranks of a host name the rank elsewhere that is late") {
  std::latch started(4);
  std::latch reported(3);
  test::network({0, 0, 0, 1}).run([&](test::world_type& world) {
    started.arrive_and_wait();
    if (world.rank() == 0) {
      world.set_timeout(std::chrono::seconds(2));
    }
    if (world.rank() < 3) {
      test::check_throws<as::error>([&] { as::barrier(world); }, {"timed out after 2000 ms, waiting for rank 3"});
      reported.count_down();
    }
    reported.wait();
  });
}

TEST_CASE("an error shows where a rank on another host is stuck, and tells the other hosts") {
  std::latch started(4);
  std::latch reported(2);
  test::network net({0, 1, 2, 3});
  net.time_to_answer = std::chrono::seconds(2);
  net.run([&](test::world_type& world) {
    const auto pair = world.split(world.rank() < 2 ? 0 : -1, "the pair");
    const auto trio = world.split(world.rank() != 1 ? 0 : -1, "the trio");
    const auto other = world.split(world.rank() % 2 == 1 ? 0 : -1, "the other pair");
    std::vector<float> data(5);
    started.arrive_and_wait();
    if (world.rank() == 0) {
      pair->set_timeout(std::chrono::milliseconds(200));
      test::check_throws<as::timeout_error>([&] { as::allreduce(*pair, data, as::sum); },
                                            {"waiting for rank 1",
                                             "#1 allreduce(sum, 5 float32) in the pair (unfinished)",
                                             "rank 1: ", "#1 barrier in the other pair (unfinished)"});
      trio->set_timeout(std::chrono::milliseconds(200));
      test::check_throws<as::timeout_error>([&] { as::barrier(*trio); }, {"rank 3: no answer"});
      reported.count_down();
    } else if (world.rank() == 2) {
      test::check_throws<as::peer_error>([&] { as::barrier(*trio); },
                                         {"rank 0 died, failed", "first error was", "200 ms"});
      reported.count_down();
    } else {
      if (world.rank() == 3) {
        reported.wait();
      }
      as::barrier(*other);
    }
  });
}
