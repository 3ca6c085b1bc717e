#include "../support/buffer.hpp"

namespace {

using test::backbone;
using test::neck;
using test::task;

template <class Scope>
std::vector<int> ranks_in(const auto& topo) {
  const int rank = topo.rank();
  const auto all = as::allgather(as::on_host(as::group<Scope>(topo)), as::view(&rank));
  return {all.begin(), all.end()};
}

struct by_primality {
  using scope_type = task;
  std::string operator()(const as::rank_info& self) const {
    return self.rank == 2 || self.rank == 3 ? "prime" : "other";
  }
};

template <int N>
struct numbered : as::scope<as::detail::literal<2>({static_cast<char>('0' + N), '\0'})> {};

} // namespace

TEST_CASE("equal keys form a group") {
  test::on_ranks(4, [](test::world_type& world) {
    const bool is_outer = world.rank() == 0 || world.rank() == 3;
    const as::topology topo(world, as::by_key<task>(is_outer ? "A" : "B"),
                            as::by_key<neck>(is_outer ? as::group_key(-1) : as::group_key(~std::uint64_t{0})));
    CHECK(ranks_in<task>(topo) == (is_outer ? std::vector{0, 3} : std::vector{1, 2}));
    CHECK(to_string(topo) == "task: {ranks 0, 3} {ranks 1, 2}\nneck: {ranks 0, 3} {ranks 1, 2}\n");
    CHECK(&as::group<task>(topo).control() == &as::group<neck>(topo).control());
  });
}

TEST_CASE("a view's scope picks the group") {
  test::on_ranks(2, [](test::world_type& world) {
    const as::topology topo(world, as::by_key<task>(world.rank()), as::by_key<backbone>(0));
    const float mine = world.rank() == 0 ? 10 : 20;
    test::buffer<float> shared(world, {world.rank() == 0 ? 1.0F : 3.0F});
    test::buffer<float> head(world, {mine});
    as::allreduce(topo, as::shared<backbone>(shared), as::mean);
    as::allreduce(topo, as::shared<task>(head), as::mean);
    as::allreduce(topo, as::shared<as::local>(head), as::sum);
    as::broadcast(topo, as::shared<task>(head), as::direct);
    CHECK(shared.read()[0] == 2);
    CHECK(head.read()[0] == mine);
    test::check_throws(
        [&] {
          world.rank() == 0 ? as::broadcast(topo, as::shared<backbone>(head))
                            : as::broadcast(topo, as::shared<as::global>(head));
        },
        {"the scope", "has backbone", "has global"});
  });
}

TEST_CASE("a root is a rank of the group in use") {
  test::on_ranks(4, [](test::world_type& world) {
    const as::topology topo(world, as::by_block<neck>(2));
    auto data = as::allocate<int>(topo, 5000);
    test::write(world, data.view(), test::ramp<int>(5000, world.rank()));
    as::broadcast(topo, as::shared<neck>(data), as::root{1});
    CHECK(test::read(world, data.view()) == test::ramp<int>(5000, world.rank() | 1));
  });
}

TEST_CASE("the built-in selectors and a user's own") {
  test::on_ranks(4, [](test::world_type& world) {
    const int rank = world.rank();
    const as::topology topo(world, as::by_block<numbered<0>>(3), as::by_stride<numbered<1>>(2),
                            as::by_ranks<numbered<2>>({{3, 1}, {0}}), as::by_first_ranks<numbered<3>, numbered<0>>(),
                            by_primality{}, as::by_host<numbered<4>>());
    CHECK(
        to_string(topo).starts_with("0: {ranks 0-2} {rank 3}\n1: {ranks 0, 2} {ranks 1, 3}\n2: {rank 0} {ranks 1, 3}\n"
                                    "3: {ranks 0, 3}\ntask: {ranks 0, 1} {ranks 2, 3}\n"));
    CHECK(ranks_in<numbered<1>>(topo) == std::vector{rank % 2, rank % 2 + 2});
    CHECK(as::group<numbered<4>>(topo).rank() == world.local_rank());
    CHECK(as::member<numbered<2>>(topo) == (rank != 2));
    if (rank == 0 || rank == 3) {
      CHECK(ranks_in<numbered<3>>(topo) == std::vector{0, 3});
    } else {
      test::check_throws<as::error>([&] { as::group<numbered<3>>(topo); }, {"stayed out of scope \"3\""});
    }
  });
}

TEST_CASE("nine scopes, with a rank that stays out") {
  test::on_every_world([]<int... N>(std::integer_sequence<int, N...>) {
    return [](test::world_type& world) {
      const int rank = world.rank();
      const as::topology topo(
          world, as::by_key<numbered<N>>(N == 8 && rank == 0 ? std::nullopt : std::optional(rank / (N % 3 + 2)))...);
      const auto check = [&](auto tag, int width) {
        if (as::member<decltype(tag)>(topo)) {
          CHECK(as::allreduce_value<decltype(tag)>(topo, rank, as::max) ==
                std::min(rank / width * width + width, world.size()) - 1);
        }
      };
      (check(numbered<N>{}, N % 3 + 2), ...);
      CHECK(as::member<numbered<8>>(topo) == (rank != 0));
    };
  }(std::make_integer_sequence<int, 9>{}));
}

TEST_CASE("a bad topology is refused on every rank") {
  test::on_ranks(2, [](test::world_type& world) {
    const bool odd = world.rank() == 1;
    test::check_throws([&] { as::topology(world, as::by_block<neck>(odd ? 2 : 1)); }, {"by_block(1)", "by_block(2)"});
    test::check_throws([&] { as::topology(world, as::by_stride<neck>(odd ? 0 : 1)); },
                       {"rank 1 refused", "at least 1"});
    test::check_throws([&] { as::topology(world, as::by_ranks<neck>({{0, 2}})); }, {"\"neck\"", "lists rank 2"});
    test::check_throws([&] { as::topology(world, as::by_ranks<neck>({{0}, {0, 1}})); }, {"rank 0 twice"});
    test::check_throws([&] { as::topology(world, as::by_first_ranks<neck, task>()); }, {"\"task\"", "listed before"});
    test::check_throws(
        [&] { odd ? (void)as::topology(world, as::by_key<neck>(0)) : (void)as::topology(world, as::by_key<task>(0)); },
        {"(task)", "(neck)"});
  });
}
