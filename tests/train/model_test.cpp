#include "../../bench/model_file.hpp"
#include "../support/buffer.hpp"

#include <list>
#include <random>
#include <sstream>

namespace {

using test::backbone;
using test::neck;
using test::task;

auto three_scopes(const test::world_type& world) {
  return as::topology(world, as::by_key<task>(world.rank()), as::by_key<backbone>(0), as::by_block<neck>(2));
}

test::buffer<float> ramp_buffer(const test::world_type& world, std::size_t count, double first) {
  return {world, test::ramp<float>(count, first)};
}

std::size_t count_buckets(const as::plan& steps, std::string_view holds) {
  return static_cast<std::size_t>(
      std::count_if(steps.buckets.begin(), steps.buckets.end(), [&](const auto& b) { return b.holds == holds; }));
}

} // namespace

TEST_CASE("a model broadcasts and reduces each tensor in its own group") {
  test::on_every_world([](test::world_type& world) {
    const int rank = world.rank();
    const int neck_first = rank & ~1;
    const int neck_last = std::min(rank | 1, world.size() - 1);
    auto w = ramp_buffer(world, 3000, rank);
    auto dw = ramp_buffer(world, 3000, rank + 1);
    auto head = ramp_buffer(world, 4, rank);
    auto dhead = ramp_buffer(world, 4, 10 * rank);
    test::buffer<std::int64_t> steps(world, {rank + 5});
    test::buffer<bool> mask(world, {static_cast<std::uint8_t>(rank == 0), 1});

    as::model model(three_scopes(world)); // the model keeps this temporary's groups alive
    model.parameter("weight", as::shared<backbone>(w), dw);
    model.parameter("head", as::shared<task>(head), dhead);
    model.buffer("steps", as::shared<neck>(steps));
    model.buffer("mask", as::shared<as::global>(mask));
    const auto middle = as::parameter<neck, double>(model, "middle", {7, 301});
    const auto narrow = as::parameter<backbone, as::bfloat16, float>(model, "half", {3});
    model.commit();

    CHECK(test::read(world, middle.value()) == test::values<double>(2107));
    test::write(world, middle.value(), test::ramp<double>(2107, rank));
    test::write(world, middle.gradient(), test::ramp<double>(2107, rank));
    test::write(world, narrow.gradient(), test::ramp<float>(3, rank + 1));
    model.broadcast();
    model.allreduce_gradients(as::sum);

    const int neck_size = neck_last - neck_first + 1;
    CHECK(w.read() == test::ramp<float>(3000, 0));
    CHECK(dw.read() == test::ramp<float>(3000, test::triangle(world.size()), world.size()));
    CHECK(head.read() == test::ramp<float>(4, rank));
    CHECK(dhead.read() == test::ramp<float>(4, 10 * rank));
    CHECK(steps.read()[0] == neck_first + 5);
    CHECK(mask.read() == test::values<bool>{1, 1});
    CHECK(test::read(world, middle.value()) == test::ramp<double>(2107, neck_first));
    CHECK(test::read(world, middle.gradient()) ==
          test::ramp<double>(2107, neck_size == 2 ? neck_first + neck_last : rank, neck_size));
    CHECK(test::read(world, narrow.gradient()) == test::ramp<float>(3, test::triangle(world.size()), world.size()));
    test::check_throws<as::error>([&] { model.allreduce_buffers(as::mean); }, {"mean does not apply", "bool buffers"});
  });
}

TEST_CASE("ranks may register in any order, with any strides and kind of memory, and groups may overlap") {
  test::on_every_world([](test::world_type& world) {
    const int rank = world.rank();
    const as::topology topo(world, as::by_key<task>((rank + 1) / 2), as::by_block<neck>(2), as::by_stride<backbone>(3));
    as::model model(topo, {.bucket_bytes = 3000});
    std::list<test::buffer<float>> memory;
    std::vector<std::function<void()>> fills;
    std::vector<std::function<void()>> checks;
    const auto add = [&]<class Scope>(Scope, int index) {
      const int size = 1 + index * 97;
      const auto expected = test::ramp<float>(
          size, as::allreduce_value<Scope>(topo, rank, as::sum) + index * as::group<Scope>(topo).size(),
          as::group<Scope>(topo).size());
      return std::function<void()>([&, index, size, expected] {
        const std::string name = std::to_string(index);
        if ((index + rank / 2) % 4 == 0 || index % 5 == 0) {
          const auto tensor = as::parameter<Scope, float>(model, name, {size});
          fills.emplace_back([=] { test::write(world, tensor.gradient(), test::ramp<float>(size, rank + index)); });
          checks.emplace_back([=] { CHECK(test::read(world, tensor.gradient()) == expected); });
        } else {
          const bool is_reversed = (index + rank) % 3 == 0;
          auto& value = memory.emplace_back(world, test::values<float>(size));
          auto& gradient = memory.emplace_back(world, is_reversed ? test::ramp<float>(size, rank + index + size - 1, -1)
                                                                  : test::ramp<float>(size, rank + index));
          model.parameter(name, as::shared<Scope>(value),
                          gradient.view(is_reversed ? size - 1 : 0, {size}, {is_reversed ? -1 : 1}));
          checks.emplace_back([=, &gradient] {
            const auto result = gradient.read();
            CHECK((is_reversed ? test::values<float>(result.rbegin(), result.rend()) : result) == expected);
          });
        }
      });
    };
    std::vector<std::function<void()>> registrations;
    for (int index = 0; index < 18; index += 3) {
      registrations.insert(registrations.end(),
                           {add(task{}, index), add(neck{}, index + 1), add(backbone{}, index + 2)});
    }
    std::shuffle(registrations.begin(), registrations.end(), std::mt19937(rank));
    const auto run_all = [](const auto& actions) {
      std::for_each(actions.begin(), actions.end(), [](const auto& action) { action(); });
    };
    run_all(registrations);
    model.commit();
    run_all(fills);
    model.allreduce_gradients(as::sum);
    run_all(checks);
  });
}

TEST_CASE("frozen and ignored tensors, and buffers on request") {
  test::on_ranks(2, [](test::world_type& world) {
    const auto mine = static_cast<float>(2 * world.rank());
    auto data = ramp_buffer(world, 6, mine);
    as::model model(three_scopes(world));
    model.parameter("fixed", as::shared<backbone>(data.view(0, {})), as::frozen);
    model.parameter("stem/conv", as::shared<backbone>(data.view(1, {})), data.view(2, {}));
    model.buffer("bn/running_mean", as::shared<backbone>(data.view(3, {})));
    model.parameter("bn/private", as::shared<backbone>(data.view(4, {})), data.view(5, {}));
    const auto kept = as::parameter<backbone, float>(model, "stem/bias", {2});
    model.freeze("stem/*");
    model.ignore("*/priv?te");
    model.commit();
    test::write(world, kept.gradient(), {mine, mine});

    model.allreduce_gradients(as::mean);
    model.allreduce_buffers(as::mean);
    CHECK(data.read() == test::values<float>{mine, mine + 1, mine + 2, 4, mine + 4, mine + 5});
    CHECK(test::read(world, kept.gradient()) == test::values<float>{mine, mine});
    data.write(test::ramp<float>(6, mine));
    model.broadcast_buffers();
    CHECK(data.read() == test::values<float>{mine, mine + 1, mine + 2, 3, mine + 4, mine + 5});
    model.broadcast();
    CHECK(data.read() == test::values<float>{0, 1, mine + 2, 3, mine + 4, mine + 5});
  });
}

TEST_CASE("tied weights are reduced once, and columns of one matrix are not tied") {
  test::on_ranks(2, [](test::world_type& world) {
    auto w = ramp_buffer(world, 12, 0);
    auto dw = ramp_buffer(world, 12, 1);
    as::model model(three_scopes(world));
    model.parameter("embedding", as::shared<backbone>(w.view(0, {2, 3})), dw.view(0, {2, 3}));
    model.parameter("decoder", as::shared<backbone>(w.view(0, {3, 2}, {1, 3})), dw.view(0, {3, 2}, {1, 3}));
    model.parameter("left", as::shared<backbone>(w.view(6, {3}, {2})), dw.view(6, {3}, {2}));
    model.parameter("right", as::shared<backbone>(w.view(7, {3}, {2})), dw.view(7, {3}, {2}));
    model.commit();
    model.allreduce_gradients(as::sum);
    CHECK(dw.read() == test::ramp<float>(12, 2, 2));
    CHECK(model.plan().tensors[0].tied_to == "decoder");
  });
}

TEST_CASE("a flat buffer is cut into slices, in whatever order it was registered") {
  test::on_ranks(2, [](test::world_type& world) {
    auto w = ramp_buffer(world, 1000, 0);
    auto dw = ramp_buffer(world, 1000, world.rank());
    const as::topology topo(world);
    as::model model(topo, {.bucket_bytes = 1600});
    for (const int part : {3, 9, 0, 4, 1, 8, 2, 7, 5, 6}) {
      const std::ptrdiff_t first = std::ptrdiff_t{100} * part;
      model.parameter(std::to_string(part), as::shared<as::global>(w.view(first, {100})), dw.view(first, {100}));
    }
    model.commit();
    model.allreduce_gradients(as::sum);
    CHECK(dw.read() == test::ramp<float>(1000, 1, 2));
    const as::plan steps = model.plan();
    CHECK(count_buckets(steps, "gradients") == 3);
    for (const as::plan::bucket& bucket : steps.buckets) {
      CHECK(std::stoi(bucket.tensors.back()) - std::stoi(bucket.tensors.front()) + 1 ==
            static_cast<int>(bucket.tensors.size()));
    }
  });
}

TEST_CASE("the plan shows groups, buckets in reverse registration order, and labels") {
  test::on_ranks(2, [](test::world_type& world) {
    as::model model(three_scopes(world), {.bucket_bytes = 400});
    {
      const as::name_scope in("trunk");
      const as::device_scope on(world.device(), "node7");
      as::parameter<backbone, float>(model, "first\x1b", {100});
      as::parameter<neck, float>(model, "second", {100});
    }
    const auto early = as::buffer<task, int>(model, "count", {});
    test::check_throws<as::error>([&] { early.value(); }, {"call commit() first"});
    test::check_throws<as::error>([&] { model.broadcast(); }, {"call commit() first"});
    model.commit();
    test::check_throws<as::error>([&] { as::buffer<task, int>(model, "late", {}); }, {"\"late\"", "already committed"});

    const as::plan steps = model.plan();
    CHECK(steps.groups[0].scopes == std::vector<std::string>{"global", "backbone", "neck"});
    CHECK(steps.tensors[1].name == "trunk/second");
    CHECK(steps.tensors[1].place == as::device_label{world.device(), "node7"});
    const std::string printed = (std::ostringstream() << steps).str();
    const std::size_t second = printed.find("gradients in group 0: \"trunk/second\", float32, 400 bytes; ");
    const std::size_t first = printed.find("gradients in group 0: \"trunk/first\\x1b\"");
    CHECK(second < first);
    CHECK(first != std::string::npos);
  });
}

TEST_CASE("ResNet-50's 161 gradients travel in at most 5 calls") {
  test::on_ranks(2, [](test::world_type& world) {
    as::model model{as::topology(world)};
    for (const bench::parameter_spec& parameter : bench::read_parameters("resnet50")) {
      as::parameter<as::global, float>(model, parameter.name, {parameter.size});
    }
    model.commit();
    CHECK(model.plan().tensors.size() == 161);
    CHECK(count_buckets(model.plan(), "gradients") <= 5);
  });
}

TEST_CASE("a device scope that conflicts with the communicator throws") {
  test::on_every_world([](test::world_type& world) {
    as::model model{as::topology(world)};
    const as::device_scope on(as::device::cuda(63));
    test::check_throws<as::error>([&] { as::parameter<as::global, float>(model, "w", {1}); }, {"\"w\"", "cuda:63"});
    test::check_throws([&] { (void)as::allocate<float>(world, 1); }, {"cuda:63"});
  });
}

TEST_CASE("ranks that reduce a model with different ops are told") {
  test::on_ranks(2, [](test::world_type& world) {
    as::model model{as::topology(world)};
    as::parameter<as::global, float>(model, "w", {5000});
    model.commit();
    test::check_throws(
        [&] { world.rank() == 0 ? model.allreduce_gradients(as::sum) : model.allreduce_gradients(as::mean); },
        {"rank 0 has sum", "rank 1 has mean"});
  });
}
