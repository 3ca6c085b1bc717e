// How rules give a module's tensors their scopes.
#include "support.hpp"

#include <map>
#include <memory>
#include <vector>

namespace {

using test::backbone;
using test::neck;
using test::task;

/// Its own a and b, and those of trunk, trunk.neck and head.
struct nested_net : test::two_weights {
  std::shared_ptr<two_weights> trunk = register_module("trunk", std::make_shared<two_weights>(a.device()));
  std::shared_ptr<two_weights> inner = trunk->register_module("neck", std::make_shared<two_weights>(a.device()));
  std::shared_ptr<two_weights> head = register_module("head", std::make_shared<two_weights>(a.device()));

  using two_weights::two_weights;
};

auto three_scopes(const test::world_type& world) {
  return as::topology(world, as::by_key<backbone>(0), as::by_key<neck>(world.rank() / 2),
                      as::by_key<task>(world.rank()));
}

} // namespace

TEST_CASE("a name rule overrides a module, and an inner module an outer one") {
  test::on_every_world([](test::world_type& world) {
    nested_net net(test::device_of(world));
    net.head->register_parameter("tied", net.trunk->a);
    as::data_parallel parallel(net, three_scopes(world),
                               {as::for_module<neck>(net.inner), as::for_module<as::global>(net),
                                as::for_module<backbone>(net.trunk), as::for_module<task>(net.head),
                                as::for_suffix<task>("neck.b"), as::for_pattern<task>("*k.b"),
                                as::for_prefix<backbone>("head.t"), as::for_pattern("?ead.b", "local")});
    std::map<std::string, std::string> scopes;
    for (const as::plan::tensor& tensor : parallel.model().plan().tensors) {
      scopes[tensor.name] = tensor.scope;
    }
    const decltype(scopes) expected{{"a", "global"},     {"b", "global"},          {"head.tied", "backbone"},
                                    {"trunk.b", "task"}, {"trunk.neck.a", "neck"}, {"trunk.neck.b", "task"},
                                    {"head.a", "task"},  {"head.b", "local"}};
    CHECK(scopes == expected);

    ((net.trunk->a + net.inner->a + net.inner->b) * test::own_slope(world)).backward();
    const int pair = world.rank() / 2 * 2;
    CHECK(test::value_of(net.trunk->a.grad()) == test::mean_slope(world));
    CHECK(test::value_of(net.inner->a.grad()) == (pair + 1 < world.size() ? 2 * pair + 2 : 2 * pair + 1));
    CHECK(test::value_of(net.inner->b.grad()) == test::own_slope(world));
  });
}

TEST_CASE("rules that leave a tensor's scope in doubt are errors that name it, on every rank") {
  test::on_ranks(2, [](test::world_type& world) {
    const auto topo = three_scopes(world);
    nested_net net(test::device_of(world));
    const void* const address = net.a.data_ptr();
    const as::sharing_rule all = as::for_module<as::global>(net);
    const auto refuses = [&](const std::vector<as::sharing_rule>& rules, std::initializer_list<std::string_view> why) {
      const std::vector<as::sharing_rule> own = world.rank() == 1 ? rules : std::vector{all};
      test::check_throws<as::error>([&] { as::data_parallel(net, topo, own).broadcast(); }, why);
    };
    refuses({as::for_module<backbone>(net.trunk), as::for_prefix<task>("a"), as::for_prefix<task>("b")},
            {"rank 1", "\"head.a\" has no scope"});
    refuses({all, as::for_prefix<task>("head."), as::for_suffix<neck>("d.b")},
            {"\"head.b\" has two scopes", "for_prefix<task>(\"head.\")", "for_suffix<neck>(\"d.b\")"});
    refuses({all, as::for_module<task>(net.head), as::for_module<neck>(net.head)}, {"\"head.*\" have two scopes"});
    refuses({all, as::for_suffix<task>(".gian")}, {"for_suffix(\".gian\") fits no tensor on any rank"});
    refuses({all, as::for_pattern("*", "tsak")}, {"no scope \"tsak\"", "\"task\""});
    const test::two_weights stranger(test::device_of(world));
    refuses({all, as::for_module<task>(stranger)}, {"no part of the wrapped one"});
    refuses({all, as::for_module<task>(net.head)}, {"ranks disagree on tensor \"head.a\""});
    net.head->register_parameter("tied", net.b);
    refuses({all, as::for_module<task>(net.head)}, {"\"b\" has two scopes", "as \"head.tied\""});
    CHECK(net.a.data_ptr() == address);

    const as::topology partial(world, as::by_ranks<neck>({{0}}));
    test::check_throws<as::error>([&] { as::data_parallel(net, partial, {as::for_module<neck>(net)}).broadcast(); },
                                  {"rank 1", "\"a\"", "stayed out"});
  });
}

TEST_CASE("tensors that cannot be kept in step are refused by name") {
  test::on_ranks(2, [](test::world_type& world) {
    const at::TensorOptions here(test::device_of(world));
    const auto refuses = [&](const at::Tensor& odd, std::initializer_list<std::string_view> why) {
      torch::nn::Module net;
      net.register_parameter("w", world.rank() == 1 ? odd : at::ones({3, 3, 3, 3}, here), false);
      test::check_throws<as::error>([&] { as::data_parallel(net, world).broadcast(); }, why);
    };
    refuses(at::ones({3, 3, 3, 3}, here).contiguous(at::MemoryFormat::ChannelsLast), {"\"w\"", "order 0, 2, 3, 1"});
    refuses(at::ones({3}, at::kMeta), {"\"w\" is on meta"});
    refuses(at::ones({3}).to_sparse(), {"\"w\" is not a dense tensor"});
    refuses(at::empty({3}, at::kFloat8_e5m2), {"\"w\" holds Float8_e5m2"});
    refuses(at::ones({1}, here).expand({3}), {"\"w\"", "elements overlap"});

    test::two_weights net(here.device());
    net.b.set_data(net.a);
    test::check_throws<as::error>([&] { as::data_parallel(net, world).broadcast(); },
                                  {"\"a\" and \"b\"", "same memory"});
    test::check_throws([&] { as::data_parallel(net, world, {.overlap = world.rank() == 0}).broadcast(); },
                       {"with overlap", "without overlap"});
  });
}
