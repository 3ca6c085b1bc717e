// Absent, accumulated and weighted gradients, through allreduce_gradients and through a step.
#include "../support/scalars.hpp"

namespace {

/// Runs `backward` on a fresh model for each way of taking the mean, and checks the means of a, b and head.
void check_means(test::world_type& world, int task_key, const std::function<void(test::scalars<>&)>& backward,
                 const std::vector<double>& expected) {
  for (const int way : {0, 1, 2, 3}) {
    INFO("way " << way);
    test::scalars<> tiny(world, task_key);
    std::optional<as::optimizer<test::world_type, as::sgd>> optimizer;
    if (way > 0) {
      optimizer.emplace(tiny.model, test::descent, as::optimizer_options<as::sgd>{.overlap = way == 3});
    }
    backward(tiny);
    if (way <= 1) {
      tiny.model.allreduce_gradients(as::mean);
      CHECK(test::is_near(tiny.gradients(), expected));
    }
    if (optimizer) {
      optimizer->step();
      CHECK(test::is_near(tiny.weights(), {-expected[0], -expected[1], -expected[2]}));
    }
  }
}

} // namespace

TEST_CASE("an absent gradient counts as zero, and its rank still counts") {
  test::on_ranks(3, [](test::world_type& world) {
    const auto backward = [&](test::scalars<>& tiny) {
      tiny.set_gradients(test::by_rank(world, {2, NAN, 4}), 3, 7);
      world.rank() == 1 ? tiny.model.mark_absent(tiny.model.find("a")) : tiny.model.mark_ready(tiny.a);
      tiny.model.mark_absent(tiny.head);
    };
    check_means(world, world.rank(), backward, {2, 3, 0});
  });
}

TEST_CASE("a gradient from an earlier backward pass is not lost when the last pass lacks it") {
  test::on_ranks(2, [](test::world_type& world) {
    const auto backward = [&](test::scalars<>& tiny) {
      const float a = test::by_rank(world, {1, 3});
      {
        const as::accumulation_scope accumulating = tiny.model.accumulate();
        tiny.set_gradients(a, 0, 5);
        tiny.model.mark_ready(tiny.a);
        tiny.model.mark_ready(tiny.a);
        tiny.model.mark_absent(tiny.b);
        tiny.model.mark_absent(tiny.head);
      }
      tiny.set_gradients(a, 2 * a, 5);
      tiny.model.mark_absent(tiny.a);
      tiny.model.mark_ready(tiny.b);
      tiny.model.mark_absent(tiny.head);
      test::check_throws<as::error>([&] { tiny.model.mark_ready(tiny.b); }, {"\"b\" is marked twice"});
    };
    check_means(world, world.rank(), backward, {2, 4, 0});
  });
}

TEST_CASE("ranks count by their samples") {
  test::on_ranks(3, [](test::world_type& world) {
    const auto backward = [&](test::scalars<>& tiny) {
      tiny.model.set_sample_count(test::by_rank(world, {1, 3, 0}));
      tiny.set_gradients(test::by_rank(world, {1, 3, NAN}), 8, 5);
    };
    check_means(world, world.rank(), backward, {2.5, 8, world.rank() == 2 ? 0.0 : 5.0});
  });
}

TEST_CASE("tasks count by their weights, whatever their numbers of ranks") {
  test::on_ranks(3, [](test::world_type& world) {
    const bool is_pair = world.rank() < 2;
    const auto backward = [&](test::scalars<>& tiny) {
      as::weigh_tasks<test::task>(tiny.model, is_pair ? 1 : 3);
      tiny.set_gradients(test::by_rank(world, {2, 6, 8}), 1, test::by_rank(world, {10, 30, 4}));
    };
    check_means(world, is_pair ? 0 : 1, backward, {0.25 * 4 + 0.75 * 8, 1, is_pair ? 0.25 * 20 : 0.75 * 4});
  });
}

TEST_CASE("a task weight of 1e-6 survives float16 in a step, and is refused in place") {
  test::on_ranks(2, [](test::world_type& world) {
    test::scalars<as::float16> tiny(world);
    as::weigh_tasks<test::task>(tiny.model, world.rank() == 0 ? 1e-6 : 1 - 1e-6);
    const float gradient = test::by_rank(world, {0x1p-10F, 0});
    tiny.set_gradients(gradient, 0, gradient);
    test::check_throws<as::error>([&] { tiny.model.allreduce_gradients(as::mean); }, {"float16", "step()"});
    as::optimizer(tiny.model, as::sgd{.lr = 1024e6}).step();
    CHECK(tiny.weights() == std::vector<float>{-1, 0, test::by_rank(world, {-1, 0})});
  });
}

TEST_CASE("16-bit gradients are weighted in place in float32") {
  test::on_ranks(2, [](test::world_type& world) {
    test::scalars<as::float16> tiny(world);
    tiny.model.set_sample_count(test::by_rank(world, {1000, 3000}));
    tiny.set_gradients(60000, test::by_rank(world, {1, 3}), 1);
    tiny.model.allreduce_gradients(as::mean);
    CHECK(tiny.gradients() == std::vector<float>{60000, 2.5, 1});
  });
}

TEST_CASE("weights that make no sense are refused") {
  test::on_ranks(2, [](test::world_type& world) {
    test::scalars<> tiny(world, 0);
    test::check_throws([&] { as::weigh_tasks<test::task>(tiny.model, world.rank()); }, {"ranks 0 and 1 of one task"});
    test::check_throws([&] { as::weigh_tasks<test::task>(tiny.model, -world.rank()); },
                       {"rank 1 refused", "not negative"});
    if (world.rank() == 0) {
      tiny.model.set_sample_count(3);
    }
    test::check_throws([&] { tiny.model.allreduce_gradients(as::mean); }, {"some ranks have set a sample count"});
    tiny.model.set_sample_count(3);
    test::check_throws<as::error>([&] { tiny.model.allreduce_gradients(as::sum); }, {"takes as::mean"});
  });
}

TEST_CASE("ranks that run out of batches early finish with the others' weights") {
  test::on_ranks(2, [](test::world_type& world) {
    for (const bool counts_samples : {false, true}) {
      test::scalars<> tiny(world);
      as::optimizer optimizer(tiny.model, test::descent, {.overlap = counts_samples});
      if (counts_samples) {
        tiny.model.set_sample_count(5);
      }
      for (int epoch = 0; epoch < 2; ++epoch) {
        for (int batch = 0; tiny.model.any_rank_has(batch <= world.rank()); ++batch) {
          if (batch <= world.rank()) {
            tiny.set_gradients(test::by_rank(world, {2, 4}), 0, 1);
          }
          optimizer.step();
        }
      }
      CHECK(optimizer.steps() == 4);
      CHECK(tiny.weights() == std::vector<float>{counts_samples ? -14.0F : -10.0F, 0, test::by_rank(world, {-2, -4})});
    }
  });
}

TEST_CASE("a rank without a batch stays absent over several steps, and may set its sample count") {
  test::on_ranks(2, [](test::world_type& world) {
    test::scalars<> tiny(world);
    as::optimizer optimizer(tiny.model, test::descent);
    REQUIRE(tiny.model.any_rank_has(world.rank() == 0));
    for (int step = 0; step < 3; ++step) {
      if (step == 2) {
        tiny.model.set_sample_count(test::by_rank(world, {7, 0}));
      }
      tiny.set_gradients(test::by_rank(world, {2, NAN}), 0, 0);
      optimizer.step();
    }
    CHECK(tiny.weights()[0] == -4);
  });
}
