#include "../support/buffer.hpp"

#include <algorithm>
#include <cmath>

namespace {

constexpr std::size_t wire_count = 70001;

test::values<float> wire_input(int rank) {
  test::values<float> values(wire_count);
  for (std::size_t i = 0; i < wire_count; ++i) {
    values[i] = 1 + static_cast<float>((i * 31 + static_cast<std::size_t>(rank) * 17) % 1009) / 1013;
  }
  return values;
}

/// Checks that `got` is `factor` times the weighted mean, within two roundings, and the same on all ranks.
void check_on_wire(test::world_type& world, const test::values<float>& got, double factor, double unit_roundoff,
                   bool weighs_by_rank = false) {
  std::vector<double> exact(wire_count);
  for (int rank = 0; rank < world.size(); ++rank) {
    const double weight = (weighs_by_rank ? 2.0 * (rank + 1) / (world.size() + 1) : 1.0) / world.size();
    const test::values<float> input = wire_input(rank);
    std::transform(input.begin(), input.end(), exact.begin(), exact.begin(),
                   [&](float value, double total) { return total + factor * weight * value; });
  }
  double worst = 0;
  for (std::size_t i = 0; i < wire_count; ++i) {
    worst = std::max(worst, std::abs(got[i] / exact[i] - 1));
  }
  const bool travels = world.size() > 1 &&
                       (test::world_type::is_stream_ordered ||
                        std::string_view(world.control().path_name(false)).find("messages") != std::string_view::npos);
  CHECK(worst <= (travels ? 2 * unit_roundoff : 1e-6));
  CHECK(worst >= (travels ? unit_roundoff / 8 : 0));
  test::values<float> first = got;
  as::broadcast(as::on_host(world), first);
  CHECK(first == got);
}

} // namespace

TEST_CASE("on a 16-bit wire, float32 is rounded once for each hop, and not within a host") {
  test::on_every_world([](test::world_type& world) {
    test::buffer<float> data(world, wire_input(world.rank()));
    as::allreduce(world, data, as::sum, as::wire<as::bfloat16>);
    check_on_wire(world, test::read(world, data.view()), world.size(), 0x1p-8);
    test::write(world, data.view(), wire_input(world.rank()));
    as::allreduce(world, data, as::mean, as::wire<as::float16>);
    check_on_wire(world, test::read(world, data.view()), 1, 0x1p-11);
    if (world.size() > 1) {
      test::check_throws(
          [&] { as::allreduce(world, data, as::sum, world.rank() == 0 ? as::wire<as::float16> : as::wire_format{}); },
          {"rank 0 has sum on a float16 wire"});
    }
  });
}

TEST_CASE("a model's wire carries its gradients, and its weights arrive whole") {
  test::on_every_world([](test::world_type& world) {
    as::model model(as::topology{world}, {.wire = as::wire<as::bfloat16>});
    const auto shared = as::parameter<as::global, float>(model, "shared", {wire_count});
    const auto own = as::parameter<as::local, float>(model, "own", {wire_count});
    model.commit();
    for (const bool weighs : {false, true}) {
      if (weighs) {
        model.set_sample_count(world.rank() + 1);
      }
      test::write(world, shared.gradient(), wire_input(world.rank()));
      test::write(world, own.gradient(), wire_input(0));
      model.allreduce_gradients();
      check_on_wire(world, test::read(world, shared.gradient()), 1, 0x1p-8, weighs);
      CHECK(test::read(world, own.gradient()) == wire_input(0));
      as::optimizer(model, as::sgd{.lr = 0}).step();

      for (const int variant : {0, 1, 2}) { // in one pass, in stages, and with overlap
        as::optimizer optimizer(model, as::sgd{.lr = 1},
                                {.step = {.skips_nonfinite = variant == 1}, .overlap = variant == 2});
        test::write(world, shared.value(), test::values<float>(wire_count, 3));
        test::write(world, shared.gradient(), wire_input(world.rank()));
        optimizer.step();
        test::values<float> change = test::read(world, shared.value());
        std::transform(change.begin(), change.end(), change.begin(), [](float weight) { return 3 - weight; });
        check_on_wire(world, change, 1, 0x1p-8, weighs);
        optimizer.rule().lr = 0;
        test::write(world, shared.value(), wire_input(0));
        optimizer.step();
        CHECK(test::read(world, shared.value()) == wire_input(0));
      }
    }
    as::model narrow(as::topology{world}, {.wire = as::wire<as::float16>});
    narrow.commit();
    test::check_throws<as::error>([&] { as::weigh_tasks<as::local>(narrow, 1); }, {"underflow a float16 wire"});
  });
}
