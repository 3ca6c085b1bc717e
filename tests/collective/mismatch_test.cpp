#include "../support/buffer.hpp"

namespace {

/// Every rank gets the error, no data changes, and the communicator still works.
void check_mismatch(const std::function<void(test::world_type&, test::buffer<float>&, bool is_odd_one)>& call,
                    std::initializer_list<std::string_view> phrases) {
  test::on_ranks(2, [&](test::world_type& world) {
    const test::values<float> before = test::ramp<float>(300000, world.rank());
    test::buffer<float> data(world, before);
    test::check_throws([&] { call(world, data, world.rank() == 1); }, phrases);
    CHECK(data.read() == before);
    as::allreduce(world, data, as::sum);
    CHECK(data.read() == test::ramp<float>(300000, 1, 2));
  });
}

} // namespace

TEST_CASE("ranks that disagree on the shape") {
  check_mismatch([](auto& world, auto& data, bool odd) { as::allreduce(world, data.view(0, {odd ? 3 : 2}), as::sum); },
                 {"allreduce", "the shape", "rank 0 has [2]", "rank 1 has [3]"});
  check_mismatch(
      [](auto& world, auto& data, bool odd) {
        as::allreduce(world, data.view(0, odd ? as::extents{3, 2} : as::extents{2, 3}), as::sum);
      },
      {"rank 0 has [2x3]", "rank 1 has [3x2]"});
  check_mismatch(
      [](auto& world, auto& data, bool odd) { as::allreduce(world, data.view(0, {odd ? 300000 : 0}), as::sum); },
      {"[0]", "[300000]"});
  check_mismatch( // only one of these guesses at the order of its dimensions
      [](auto& world, auto& data, bool odd) {
        as::allreduce(world, data.view(0, odd ? as::extents{50, 60} : as::extents{3000}), as::sum);
      },
      {"rank 0 has [3000]", "rank 1 has [50x60]"});
  check_mismatch([](auto& world, auto& data, bool odd) { as::broadcast(world, data.view(0, {odd ? 1 : 300000})); },
                 {"[300000]", "[1]"});
  check_mismatch(
      [](auto& world, auto& data, bool odd) {
        (void)as::allgather(world, data.view(0, {5, odd ? 2 : 3}));
      },
      {"[*x3]", "[*x2]"});
  check_mismatch([](auto& world, auto&, bool odd) { (void)as::allocate<float>(world, odd ? 5 : 6); },
                 {"allocate", "[6]", "[5]"});
}

TEST_CASE("ranks that disagree on the root, the op, the type or the collective") {
  check_mismatch([](auto& world, auto& data, bool) { as::broadcast(world, data, as::root{world.rank()}); },
                 {"the root", "rank 0 has 0", "rank 1 has 1"});
  check_mismatch([](auto& world, auto& data,
                    bool odd) { odd ? as::allreduce(world, data, as::max) : as::allreduce(world, data, as::sum); },
                 {"the op", "rank 0 has sum", "rank 1 has max"});
  check_mismatch(
      [](auto& world, auto& data, bool odd) {
        const as::tensor_view<int, test::space> as_int(reinterpret_cast<int*>(data.data()), {4});
        odd ? as::broadcast(world, as_int) : as::broadcast(world, data.view(0, {4}));
      },
      {"the element type", "rank 0 has float32", "rank 1 has int32"});
  check_mismatch(
      [](auto& world, auto& data, bool odd) { odd ? as::barrier(world) : as::allreduce(world, data, as::sum); },
      {"the collective", "rank 0 has allreduce", "rank 1 has barrier"});
}

TEST_CASE("a gather that meets another call is explained, whether it guessed equal slices or not") {
  test::on_ranks(3, [](test::world_type& world) {
    test::buffer<float> data(world, {1, 2, 3});
    for (const int rows : {1, 1 + world.rank()}) {
      CHECK(as::allgather(world, data.view(0, {rows})).from(0).size() == 1);
      test::check_throws([&] { world.rank() == 1 ? as::barrier(world) : (void)as::allgather(world, data); },
                         {"ranks 0, 2 have allgather; rank 1 has barrier"});
      const std::uint64_t calls = world.control().calls();
      CHECK(as::allreduce_value(world, calls, as::max) == calls);
    }
  });
}

TEST_CASE("one rank's refusal of its arguments reaches all ranks") {
  check_mismatch(
      [](auto& world, auto& data, bool odd) { as::allreduce(world, data.view(0, {4}, {odd ? 0 : 1}), as::sum); },
      {"rank 1 refused its arguments", "overlap"});
  check_mismatch([](auto& world, auto& data, bool odd) { as::allreduce(world, data.view(0, {odd ? -4 : 4}), as::sum); },
                 {"rank 1 refused", "negative"});
  check_mismatch(
      [](auto& world, auto& data, bool) {
        as::broadcast(world, data.view(0, {2, 2}, {1}));
      },
      {"ranks 0, 1 refused", "one stride for each extent"});
  check_mismatch([](auto& world, auto& data, bool) { as::reduce(world, data, as::sum, as::root{2}); },
                 {"the root is not a rank"});
  check_mismatch(
      [](auto& world, auto& data, bool odd) {
        as::broadcast(world, as::tensor_view<float, test::space>(odd ? nullptr : data.data(), {2}));
      },
      {"rank 1 refused", "null pointer"});
  check_mismatch(
      [](auto& world, auto& data, bool odd) { as::allgather(world, data.view(0, {2}), data.view(10, {odd ? 3 : 4})); },
      {"rank 1 refused", "add up to 4 elements", "has 3"});
  check_mismatch(
      [](auto& world, auto& data, bool) { as::reduce_scatter(world, data.view(0, {4}), data.view(0, {2}), as::sum); },
      {"rank 1 refused", "the input and the output overlap"});
}

TEST_CASE("a mismatch names the ranks on each side") {
  test::on_ranks(4, [](test::world_type& world) {
    test::buffer<float> data(world, {1, 2, 3});
    test::check_throws([&] { as::allreduce(world, data.view(0, {world.rank() == 3 ? 2 : 3}), as::sum); },
                       {"ranks 0-2 have [3]; rank 3 has [2]"});
  });
}
