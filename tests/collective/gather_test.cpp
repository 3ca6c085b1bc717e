#include "../support/buffer.hpp"

TEST_CASE("a gather of nothing and one value") {
  test::on_ranks(2, [](test::world_type& world) {
    test::buffer<int> data(world, world.rank() == 0 ? test::values<int>{} : test::values<int>{7});
    auto result = as::gather(world, data);
    CHECK(test::read(world, result.view()) == (world.rank() == 0 ? test::values<int>{7} : test::values<int>{}));
  });
}

TEST_CASE("ragged rows are joined in rank order, and can be told apart again") {
  test::on_every_world([](test::world_type& world) {
    const int rank = world.rank();
    test::buffer<int> data(world, test::ramp<int>(std::size_t{3} * rank, 3 * test::triangle(rank - 1)));
    auto all = as::allgather(world, as::tensor_view<const int, test::space>(data.view(0, {rank, 3})));
    const int rows = test::triangle(world.size() - 1);
    CHECK(all.shape() == as::extents{rows, 3});
    CHECK(test::read(world, all.view()) == test::ramp<int>(std::size_t{3} * rows, 0));
    CHECK(all.from(rank).shape() == as::extents{rank, 3});
    CHECK(test::read(world, all.from(rank)) == data.read());
  });
}

TEST_CASE("reduce_scatter and allgather work in place, and together are an allreduce") {
  test::on_every_world([](test::world_type& world) {
    for (const int each : {3, 70001}) {
      const auto total = static_cast<std::size_t>(each) * world.size();
      test::buffer<int> data(world, test::ramp<int>(total, world.rank() + 1));
      const auto mine = data.view(std::ptrdiff_t{each} * world.rank(), {each});
      as::reduce_scatter(world, data, mine, as::sum);
      as::allgather(world, mine, data);
      CHECK(data.read() == test::ramp<int>(total, test::triangle(world.size()), world.size()));
    }
  });
}

TEST_CASE("ranks may gather in different forms, whether or not their slices are as the last were") {
  test::on_every_world([](test::world_type& world) {
    const int rank = world.rank();
    for (const int extra : {0, 0, 1, 1, 0, 0, 1}) {
      const int last = rank == world.size() - 1 ? extra : 0;
      const test::values<int> expected = test::ramp<int>(std::size_t{2} * world.size() + extra, 0);
      test::buffer<int> mine(world, test::ramp<int>(2 + last, 2 * rank));
      test::buffer<int> all(world, test::values<int>(expected.size()));
      if (rank % 2 == 0) {
        as::allgather(world, mine, all);
        CHECK(all.read() == expected);
      } else {
        CHECK(test::read(world, as::allgather(world, mine).view()) == expected);
      }
    }
  });
}
