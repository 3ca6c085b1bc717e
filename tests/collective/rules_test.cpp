// Small inputs on which other libraries have given wrong results.
#include "../support/buffer.hpp"

#include <cmath>
#include <limits>

namespace {

/// Rank 0 holds `first` and rank 1 `second`, 37 times over, so that both vector and scalar code see them.
template <class T, class Op>
T reduce_pair(test::world_type& world, T first, T second, Op op) {
  test::buffer<T> data(world, test::values<T>(37, world.rank() == 0 ? first : second));
  as::allreduce(world, data, op);
  const test::values<T> result = data.read();
  CHECK(as::detail::bit_cast<as::detail::unsigned_integer<sizeof(T)>>(result.front()) ==
        as::detail::bit_cast<as::detail::unsigned_integer<sizeof(T)>>(result.back()));
  return result.front();
}

template <class Half>
float half_mean(test::world_type& world, float first, float second) {
  return static_cast<float>(reduce_pair(world, Half(first), Half(second), as::mean));
}

template <class T>
void check_nan_wins(test::world_type& world) {
  using wide = as::detail::operand_t<T>;
  for (const wide nan : {std::numeric_limits<wide>::quiet_NaN(), -std::numeric_limits<wide>::quiet_NaN()}) {
    CHECK(std::isnan(static_cast<wide>(reduce_pair(world, T(nan), T(5), as::max))));
    CHECK(std::isnan(static_cast<wide>(reduce_pair(world, T(5), T(nan), as::max))));
    CHECK(std::isnan(static_cast<wide>(reduce_pair(world, T(nan), T(5), as::min))));
    CHECK(std::isnan(static_cast<wide>(reduce_pair(world, T(5), T(nan), as::min))));
  }
  const wide infinity = std::numeric_limits<wide>::infinity();
  CHECK(static_cast<wide>(reduce_pair(world, T(-infinity), T(-5), as::min)) == -infinity);
}

/// Neither commutative nor associative, so only rank order gives the expected digits.
struct append_digit {
  static constexpr std::string_view name = "append_digit";
  template <class T>
  ALLSYNC_HOST_DEVICE T operator()(T digits, T next) const {
    return digits * 10 + next;
  }
};

} // namespace

TEST_CASE("a 16-bit mean neither overflows nor underflows") {
  test::on_ranks(2, [](test::world_type& world) {
    CHECK(half_mean<as::float16>(world, 60000, 60000) == 60000);
    CHECK(half_mean<as::float16>(world, 0x1p-24F, 0x1p-24F) == 0x1p-24F);
    CHECK(half_mean<as::bfloat16>(world, 0x1.8p127F, 0x1.8p127F) == 0x1.8p127F);
    CHECK(half_mean<as::bfloat16>(world, 0x1p-133F, 0x1p-133F) == 0x1p-133F);
    CHECK(std::isinf(half_mean<as::bfloat16>(world, std::numeric_limits<float>::infinity(), 1)));
  });
}

TEST_CASE("16-bit sums are rounded once") {
  test::on_ranks(3, [](test::world_type& world) {
    test::buffer<as::float16> data(world, {as::float16(world.rank() == 0 ? 2048.0F : 1.0F)});
    as::allreduce(world, data, as::sum);
    CHECK(static_cast<float>(data.read()[0]) == 2050);
  });
}

TEST_CASE("integer sums wrap, means are exact, and unsigned values compare as unsigned") {
  test::on_ranks(2, [](test::world_type& world) {
    constexpr std::int64_t odd = (std::int64_t{1} << 53) + 1;
    constexpr std::uint64_t top = std::numeric_limits<std::uint64_t>::max();
    CHECK(reduce_pair(world, odd, odd, as::mean) == odd);
    CHECK(reduce_pair<std::int64_t>(world, 1, 2, as::mean) == 1);
    CHECK(reduce_pair<std::int64_t>(world, -1, -2, as::mean) == -1);
    CHECK(reduce_pair(world, top, top, as::mean) == top);
    CHECK(reduce_pair<std::uint8_t>(world, 200, 200, as::mean) == 200);
    CHECK(reduce_pair<std::uint8_t>(world, 200, 200, as::sum) == 144);
    CHECK(reduce_pair<std::uint64_t>(world, top, 1, as::min) == 1);
  });
}

TEST_CASE("a NaN on any rank wins min and max") {
  test::on_ranks(2, [](test::world_type& world) {
    check_nan_wins<float>(world);
    check_nan_wins<double>(world);
    check_nan_wins<as::float16>(world);
    check_nan_wins<as::bfloat16>(world);
  });
}

TEST_CASE("a user's op is applied in rank order") {
  test::on_every_world([](test::world_type& world) {
    for (const std::size_t count : {1, 50000}) {
      test::buffer<std::int64_t> data(world, test::values<std::int64_t>(count, world.rank() + 1));
      as::allreduce(world, data, append_digit{});
      CHECK(data.read() ==
            test::values<std::int64_t>(count, std::stoll(std::string("1234567").substr(0, world.size()))));
    }
  });
}

TEST_CASE("a user's op sees 16-bit floats as float") {
  test::on_ranks(2, [](test::world_type& world) {
    CHECK(static_cast<float>(reduce_pair(world, as::float16(7000), as::float16(-20000), append_digit{})) == 49984);
  });
}

TEST_CASE("bools are broadcast exactly") {
  test::on_every_world([](test::world_type& world) {
    const test::values<bool> sent{1, 0, 0, 1, 1};
    test::buffer<bool> data(world, world.rank() == world.size() - 1 ? sent : test::values<bool>(5));
    as::broadcast(world, data, as::root{world.size() - 1});
    CHECK(data.read() == sent);
  });
}

TEST_CASE("a column is reduced without touching its neighbour") {
  test::on_ranks(2, [](test::world_type& world) {
    test::buffer<int> matrix(world, {1, 9, 2, 9});
    as::allreduce(world, matrix.view(0, {2}, {2}), as::sum);
    CHECK(matrix.read() == test::values<int>{2, 9, 4, 9});
  });
}

TEST_CASE("a matrix is combined by logical index, whether all ranks hold it by columns or only some") {
  test::on_every_world([](test::world_type& world) {
    const auto in_memory = [](const test::values<int>& logical, bool by_columns) {
      test::values<int> laid_out = logical;
      for (std::size_t i = 0; i < logical.size() && by_columns; ++i) {
        laid_out[i % 30 * 41 + i / 30] = logical[i];
      }
      return laid_out;
    };
    for (const bool by_columns : {true, world.rank() > 0}) {
      test::buffer<int> data(world, in_memory(test::ramp<int>(1230, world.rank() + 1), by_columns));
      as::allreduce(world, data.view(0, {41, 30}, {by_columns ? 1 : 30, by_columns ? 41 : 1}), as::sum);
      CHECK(data.read() == in_memory(test::ramp<int>(1230, test::triangle(world.size()), world.size()), by_columns));
    }
  });
}

TEST_CASE("empty and 0-d tensors work") {
  test::on_every_world([](test::world_type& world) {
    test::buffer<float> data(world, {static_cast<float>(world.rank() + 1), -1});
    as::allreduce(world, data.view(0, {1, 0, 2}), as::sum);
    as::broadcast(world, data.view(0, {1, 0, 2}, {0, 0, 0}));
    as::allreduce(world, as::tensor_view<float, test::space>(), as::max);
    as::allreduce(world, data.view(0, {}), as::sum);
    CHECK(data.read() == test::values<float>{static_cast<float>(test::triangle(world.size())), -1});
  });
}

TEST_CASE("single values are reduced on the host") {
  test::on_every_world([](test::world_type& world) {
    CHECK(as::allreduce_value(world, world.rank() + 1.0, as::sum) == test::triangle(world.size()));
    CHECK(as::allreduce_value(world, world.rank() == 0, as::logical_and) == (world.size() == 1));
    CHECK(as::allreduce_value(world, world.rank(), [](int a, int b) { return a > b ? a : b; }) == world.size() - 1);
  });
}

TEST_CASE("the direct policy gives the same results") {
  test::on_every_world([](test::world_type& world) {
    test::buffer<float> data(world, test::ramp<float>(100, 2 * world.rank()));
    as::allreduce(world, data, as::mean, as::direct);
    const test::values<float> means = data.read();
    for (std::size_t i = 0; i < means.size(); ++i) {
      CHECK(means[i] == doctest::Approx(static_cast<double>(i) + world.size() - 1));
    }
    data.write(test::ramp<float>(100, world.rank()));
    as::broadcast(world, data, as::root{world.size() / 2}, as::direct);
    CHECK(data.read() == test::ramp<float>(100, world.size() >> 1));
  });
}
