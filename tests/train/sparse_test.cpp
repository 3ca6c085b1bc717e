#include "../support/scalars.hpp"

#include <map>

namespace {

/// A shared table of 6 rows of 2 ones.
struct small_table {
  explicit small_table(const test::world_type& ranks)
      : world(ranks), weights(ranks, test::values<float>(12, 1)), model(as::topology(ranks)),
        table(as::sparse_parameter(model, "table", as::shared<as::global>(weights.view(0, {6, 2})))) {
    model.commit();
  }

  void add(const std::vector<std::int64_t>& rows, const test::values<float>& values) const {
    test::buffer<float> on_engine(world, values);
    table.add_gradient(rows, on_engine);
  }

  test::world_type world;
  test::buffer<float> weights;
  as::model<as::topology<test::world_type>> model;
  as::sparse_table<float, test::world_type> table;
};

} // namespace

TEST_CASE("sparse rows are ragged across ranks, and duplicates are merged") {
  test::on_ranks(3, [](test::world_type& world) {
    small_table small(world);
    if (world.rank() == 0) {
      small.add({4, 1, 4}, {1, 2, 3, 4, 5, 6});
      small.add({1, 0}, {10, 20, 7, 8});
    } else if (world.rank() == 2) {
      small.add({4}, {100, 200});
    }
    small.model.allreduce_gradients(as::sum);
    CHECK(std::vector(small.table.rows().begin(), small.table.rows().end()) == std::vector<std::int64_t>{0, 1, 4});
    CHECK(test::read(world, small.table.row_gradients()) == test::values<float>{7, 8, 13, 24, 106, 208});
    small.model.allreduce_gradients(as::sum);
    CHECK(small.table.rows().empty());
  });
}

TEST_CASE("many wide rows in a long table add up as a dense gradient would") {
  test::on_ranks(2, [](test::world_type& world) {
    constexpr std::size_t width = 19;
    constexpr std::size_t touched = 700;
    test::buffer<float> weights(world, test::values<float>(70000 * width));
    as::model model{as::topology(world)};
    const auto table = as::sparse_parameter(model, "table", as::shared<as::global>(weights.view(0, {70000, width})));
    model.commit();
    std::map<std::int64_t, std::array<float, width>> dense;
    std::vector<std::int64_t> own_rows;
    for (std::size_t input = 0; input < 2 * touched; ++input) {
      const auto row = static_cast<std::int64_t>(input * input % 401 * 173);
      for (std::size_t column = 0; column < width; ++column) {
        dense[row][column] += static_cast<float>(input % touched * width + column);
      }
      own_rows.insert(own_rows.end(), static_cast<int>(input / touched) == world.rank() ? 1 : 0, row);
    }
    test::buffer<float> values(world, test::ramp<float>(touched * width, 0));
    table.add_gradient(own_rows, values);
    model.allreduce_gradients(as::sum);
    test::values<float> expected;
    for (const auto& [row, sums] : dense) {
      CHECK(table.rows()[expected.size() / width] == row);
      expected.insert(expected.end(), sums.begin(), sums.end());
    }
    CHECK(test::read(world, table.row_gradients()) == expected);
  });
}

TEST_CASE("a step updates only the rows that were touched, and counts them once in the norm") {
  test::on_ranks(2, [](test::world_type& world) {
    small_table small(world);
    as::optimizer optimizer(small.model, as::sgd{.lr = 1, .weight_decay = 0.5}, {.step = {.skips_nonfinite = true}});
    world.rank() == 0 ? small.add({5, 2}, {6, 0, 2, 0}) : small.add({2}, {-2, 8});
    CHECK(optimizer.step().norm() == 5);
    CHECK(optimizer.step().norm() == 0);
    CHECK(small.weights.read() == test::values<float>{1, 1, 1, 1, 0.5, -3.5, 1, 1, 1, 1, -2.5, 0.5});
  });
}

TEST_CASE("a row outside the table is refused on every rank") {
  test::on_ranks(2, [](test::world_type& world) {
    small_table small(world);
    small.add({5 + world.rank()}, {1, 1});
    test::check_throws([&] { small.model.allreduce_gradients(as::mean); },
                       {"rank 1 refused", "row 6 is outside \"table\""});
    small.add({0}, {1, 2, 3});
    test::check_throws([&] { small.model.allreduce_gradients(as::mean); }, {"3 values for 1 rows of 2"});
    small.model.discard_gradients();
    small.model.allreduce_gradients(as::mean);
    CHECK(small.table.rows().empty());
  });
}
