#include "../support/optimizer_cases.hpp"
#include "../support/scalars.hpp"

namespace {

/// Each weight is a tensor of its own, so the slices fall on different ranks. The ranks' gradients differ, and have
/// PyTorch's as their mean.
template <class T, class Rule>
void check_against_pytorch(test::world_type& world, const test::optimizer_case& run, const Rule& rule,
                           double tolerance) {
  as::model model{as::topology(world)};
  std::vector<as::library_tensor<T, T, test::world_type>> tensors;
  for (std::size_t i = 0; i < run.weights.size(); ++i) {
    tensors.push_back(as::parameter<as::global, T>(model, std::to_string(i), {}));
  }
  model.commit();
  as::optimizer optimizer(model, rule,
                          {.step = {.clip = run.max_norm ? as::clip_global_norm(*run.max_norm) : as::clipping{}}});
  std::vector<double> weights(tensors.size());
  for (std::size_t step = 0; step < run.gradients.size(); ++step) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (step == 0) {
        test::write(world, tensors[i].value(), {static_cast<T>(run.weights[i])});
      }
      test::write(world, tensors[i].gradient(),
                  {static_cast<T>(run.gradients[step][i] + (2 * world.rank() + 1 - world.size()) / 16.0)});
    }
    optimizer.step();
    std::transform(tensors.begin(), tensors.end(), weights.begin(),
                   [&](const auto& tensor) { return test::read(world, tensor.value())[0]; });
    CHECK(test::is_near(weights, run.weights_after_step[step], tolerance, 1));
  }
}

/// A user's rule: it moves against the sign of the gradient, and counts in its state how often it has.
struct sign_descent {
  double lr;

  static constexpr std::string_view name = "sign_descent";
  static constexpr int max_states = 1;
  std::array<as::option, 1> options() const { return {{{"lr", lr}}}; }

  template <class Real>
  ALLSYNC_HOST_DEVICE void operator()(Real& weight, Real gradient, Real* state, std::int64_t step) const {
    state[0] += 1;
    weight -= static_cast<Real>(gradient > 0 ? lr : -lr) * (state[0] + static_cast<Real>(step));
  }
};

} // namespace

TEST_CASE("the rules match PyTorch") {
  const std::vector<test::optimizer_case> cases = test::read_optimizer_cases();
  REQUIRE(cases.size() == 14);
  test::on_every_world([&](test::world_type& world) {
    for (test::optimizer_case run : cases) {
      INFO(run.optimizer << (run.max_norm ? " with clipping" : ""));
      const auto get = [&](const char* name, double otherwise = 0) {
        return run.options.try_emplace(name, otherwise).first->second;
      };
      const auto check = [&](const auto& rule) {
        check_against_pytorch<double>(world, run, rule, 1e-13);
        check_against_pytorch<float>(world, run, rule, 2e-6);
      };
      if (run.optimizer == "SGD") {
        check(as::sgd{.lr = get("lr"),
                      .momentum = get("momentum"),
                      .weight_decay = get("weight_decay"),
                      .nesterov = get("nesterov") != 0});
      } else if (run.optimizer == "RMSprop") {
        check(as::rmsprop{.lr = get("lr"), .alpha = get("alpha"), .eps = get("eps")});
      } else if (run.optimizer == "Adam") {
        check(as::adam{get("lr"), get("beta1", 0.9), get("beta2", 0.999), get("eps", 1e-8), get("weight_decay")});
      } else {
        check(as::adamw{.lr = get("lr"), .weight_decay = get("weight_decay")});
      }
    }
  });
}

TEST_CASE("dampening, and centred RMSprop with momentum") {
  test::on_ranks(1, [](test::world_type& world) {
    const auto after_two_steps = [&](const auto& rule) {
      test::scalars<> tiny(world);
      as::optimizer optimizer(tiny.model, rule);
      for (const float gradient : {2.0F, 4.0F}) {
        tiny.set_gradients(gradient, 0, 0);
        optimizer.step();
      }
      return tiny.weights()[0];
    };
    CHECK(after_two_steps(as::sgd{.lr = 1, .momentum = 0.5, .dampening = 0.25}) == -2 - (1 + 3));
    // The variances are 2 - 1 and 9 - 6.25.
    CHECK(after_two_steps(as::rmsprop{.lr = 1, .alpha = 0.5, .momentum = 0.5, .centered = true}) ==
          doctest::Approx(-2 - (1 + 4 / std::sqrt(2.75))));
    CHECK(after_two_steps(sign_descent{0.5}) == -3);
  });
}

TEST_CASE("schedules and the loss scaler") {
  CHECK(as::transformer_schedule{.width = 512, .warmup = 8000}(8000) ==
        doctest::Approx(4.9411e-4).scale(0).epsilon(1e-5));
  CHECK(as::transformer_schedule{512, 8000, 2}(4000) == doctest::Approx(4.9411e-4).scale(0).epsilon(1e-5));
  CHECK(as::step_schedule{1, 10, 0.5}(29) == 0.25);
  CHECK(as::cosine_schedule{3, 100, 1}(50) == doctest::Approx(2));
  CHECK(as::cosine_schedule{3, 100, 1}(500) == 1);
  test::check_throws<as::error>([] { as::cosine_schedule{1, 0}(0); }, {"positive"});
  as::loss_scaler scaler{.scale = 8, .growth_interval = 2};
  for (const bool was_skipped : {false, true, false, false, false, false}) {
    scaler.update(was_skipped);
  }
  CHECK(scaler.scale == 16);
}

TEST_CASE("a parameter without a gradient on any rank keeps its weight and its state") {
  test::on_every_world([](test::world_type& world) {
    test::scalars<> tiny(world);
    test::write(world, tiny.a.value(), {1});
    test::write(world, tiny.b.value(), {1});
    as::optimizer optimizer(tiny.model, as::adamw{.lr = 0.5, .weight_decay = 0.1});
    tiny.set_gradients(9, 1, 0);
    tiny.model.mark_absent(tiny.a);
    optimizer.step();
    const std::vector<float> first = tiny.weights();
    CHECK(first[0] == 1);
    tiny.set_gradients(1, 9, 0);
    tiny.model.mark_absent(tiny.b);
    optimizer.step();
    CHECK(tiny.weights() == std::vector<float>{first[1], first[1], 0});
  });
}

TEST_CASE("weights that were never broadcast start from the first rank of their group") {
  test::on_ranks(3, [](test::world_type& world) {
    for (const bool overlap : {false, true}) {
      test::scalars<> tiny(world, world.rank() == 0 ? 0 : 1);
      for (const auto* tensor : {&tiny.a, &tiny.b, &tiny.head}) {
        test::write(world, tensor->value(), {test::by_rank(world, {10, 20, 30})});
      }
      as::optimizer optimizer(tiny.model, test::descent, {.overlap = overlap});
      tiny.set_gradients(3, 6, 2);
      optimizer.step();
      CHECK(test::is_near(tiny.weights(), {7, 4, test::by_rank(world, {8, 18, 18})}));
    }
  });
}

TEST_CASE("clipping") {
  test::on_ranks(2, [](test::world_type& world) {
    const auto clipped = [&](const as::step_settings& settings, float scale, std::optional<double> norm) {
      test::scalars<> tiny(world);
      tiny.set_gradients(scale * test::by_rank(world, {2, 4}), 0, scale * test::by_rank(world, {4, -12}));
      const auto result = as::optimizer(tiny.model, test::descent, {.step = settings}).step();
      CHECK(result.norm() == norm);
      return tiny.weights();
    };
    CHECK(test::is_near(clipped({.clip = as::clip_global_norm(6.5)}, 1, 13), {-1.5, 0, test::by_rank(world, {-2, 6})}));
    CHECK(test::is_near(clipped({.gradient_scale = 2, .loss_scale = 16, .clip = as::clip_global_norm(99)}, 8, 13),
                        {-3, 0, test::by_rank(world, {-4, 12})}));
    CHECK(
        test::is_near(clipped({.clip = as::clip_tensor_norm(3.5)}, 1, 13), {-3, 0, test::by_rank(world, {-3.5, 3.5})}));
    CHECK(clipped({.clip = as::clip_value(3.5)}, 1, std::nullopt) ==
          std::vector<float>{-3, 0, test::by_rank(world, {-3.5, 3.5})});
  });
}

TEST_CASE("inf in one rank's private gradient skips the step on all ranks, and the next step works") {
  test::on_every_world([](test::world_type& world) {
    test::scalars<as::float16> tiny(world); // 16-bit gradients turn the guard on
    as::optimizer optimizer(tiny.model, as::adam{.lr = 1});
    tiny.set_gradients(1, 1, world.rank() == world.size() - 1 ? INFINITY : 1);
    const auto skipped = optimizer.step();
    CHECK(tiny.weights() == std::vector<float>{0, 0, 0});
    tiny.set_gradients(2, -2, 2);
    CHECK_FALSE(optimizer.step().was_skipped());
    CHECK(tiny.weights() == std::vector<float>{-1, 1, -1});
    CHECK(skipped.was_skipped());
    CHECK(std::isinf(*skipped.norm()));
  });
}

TEST_CASE("master weights keep what is too small for 16 bits, and follow a weight that the user sets") {
  test::on_ranks(2, [](test::world_type& world) {
    test::scalars<as::bfloat16, float> tiny(world);
    as::optimizer optimizer(tiny.model, test::descent);
    test::write(world, tiny.a.value(), {as::bfloat16(256)});
    for (int step = 0; step < 8; ++step) {
      if (step == 4) {
        test::write(world, tiny.b.value(), {as::bfloat16(10)});
      }
      tiny.set_gradients(-0.25, -0.25, -0.25);
      optimizer.step();
    }
    CHECK(tiny.weights() == std::vector<float>{258, 11, 2});
  });
}

TEST_CASE("parameter groups, options that change, and two optimizers on one model") {
  test::on_ranks(2, [](test::world_type& world) {
    test::scalars<> tiny(world);
    as::optimizer body(
        tiny.model, as::sgd{.lr = 1, .weight_decay = 1},
        {.name = "body", .parameters = {"?"}, .groups = {{.pattern = "b", .lr_scale = 0.5, .decay_scale = 0}}});
    as::optimizer heads(tiny.model, as::sgd{},
                        {.name = "heads",
                         .parameters = {"head"},
                         .groups = {{.pattern = "*", .rule = as::sgd{.lr = world.rank() + 1.0}}}});
    tiny.set_gradients(1, 1, 1);
    body.step();
    CHECK(tiny.weights() == std::vector<float>{-1, -0.5, 0});
    heads.step();
    body.rule().lr = 4;
    body.group("b").lr_scale = 0.25;
    tiny.set_gradients(2, 2, 0);
    body.step();
    CHECK(tiny.weights() == std::vector<float>{-5, -2.5, test::by_rank(world, {-1, -2})});
    test::check_throws<as::error>([&] { as::optimizer(tiny.model, as::sgd{}); }, {"already has an optimizer"});
  });
}

TEST_CASE("allreduce_gradients serves a second optimizer only while its gradients are unchanged") {
  test::on_ranks(2, [](test::world_type& world) {
    test::scalars<> tiny(world);
    as::optimizer first(tiny.model, test::descent, {.name = "first", .parameters = {"a"}});
    as::optimizer second(tiny.model, test::descent, {.name = "second", .parameters = {"b"}});
    const auto step_both = [&](const std::function<void()>& between) {
      tiny.set_gradients(test::by_rank(world, {1, 3}), test::by_rank(world, {2, 4}), 0);
      tiny.model.allreduce_gradients(as::sum);
      first.step();
      between();
      second.step();
    };
    step_both([] {});
    CHECK(tiny.weights() == std::vector<float>{-4, -6, 0});
    step_both([&] { tiny.set_gradients(0, test::by_rank(world, {6, 14}), 0); }); // rank 0 sees no change
    CHECK(tiny.weights() == std::vector<float>{-8, -16, 0});
    step_both([&] { tiny.model.mark_absent(tiny.b); });
    CHECK(tiny.weights() == std::vector<float>{-12, -16, 0});
  });
}

TEST_CASE("options that differ between ranks, or make no sense, are refused before anything changes") {
  test::on_ranks(2, [](test::world_type& world) {
    test::scalars<> tiny(world);
    test::check_throws<as::error>([&] { as::optimizer(tiny.model, as::sgd{}, {.parameters = {"haed"}}); },
                                  {"\"haed\"", "fits no tensor"});
    test::check_throws<as::error>([&] { as::optimizer(tiny.model, as::sgd{}, {.groups = {{"bais"}}}); },
                                  {"\"bais\"", "fits no tensor"});
    test::check_throws<as::error>(
        [&] { as::optimizer(tiny.model, as::sgd{}, {.parameters = {world.rank() == 0 ? "a" : "b"}}); },
        {"different parameters"});
    test::check_throws<as::error>([&] { as::optimizer(tiny.model, as::sgd{.nesterov = true}); },
                                  {"nesterov needs momentum"});
    as::optimizer optimizer(tiny.model, as::sgd{.lr = world.rank() == 0 ? 0.5 : 0.25});
    tiny.set_gradients(1, 1, 1);
    test::check_throws([&] { optimizer.step(); }, {"rank 0 has lr=0.5; rank 1 has lr=0.25"});
    optimizer.rule().lr = world.rank() == 0 ? 1 : NAN;
    test::check_throws([&] { optimizer.step(); }, {"rank 1 refused", "lr must be finite"});
    optimizer.rule().lr = 1;
    optimizer.step();
    CHECK(tiny.weights() == std::vector<float>{-1, -1, -1});
    optimizer.set_steps(world.rank() + 7);
    test::check_throws([&] { optimizer.step(); }, {"rank 0 has step 8", "rank 1 has step 9"});
  });
}

TEST_CASE("a mismatch in one group stops the step on all ranks, and a retry works") {
  test::on_ranks(4, [](test::world_type& world) {
    test::scalars<> tiny(world, world.rank() / 2);
    as::optimizer optimizer(tiny.model, test::descent,
                            {.groups = {{.pattern = "head", .lr_scale = world.rank() == 1 ? 2.0 : 1.0}}});
    tiny.set_gradients(1, 1, 1);
    test::check_throws([&] { optimizer.step(); }, {"rank 1 has lr=2"});
    optimizer.group("head").lr_scale = 1;
    optimizer.step();
    CHECK(tiny.weights() == std::vector<float>{-1, -1, -1});
  });
}

TEST_CASE("a rank holds its share of the state, and an optimizer keeps its model alive") {
  test::on_every_world([](test::world_type& world) {
    std::optional model{as::model(as::topology(world))};
    as::parameter<as::global, float>(*model, "w", {1 << 18});
    model->commit();
    as::optimizer optimizer(*model, as::adamw{});
    model.reset();
    optimizer.step();
    CHECK(optimizer.state_bytes() == doctest::Approx(2.0 * (1 << 20) / world.size()).epsilon(0.01));
  });
}

TEST_CASE("the three stages serve a kernel of the user's own, by elements or by whole tensors") {
  test::on_every_world([](test::world_type& world) {
    for (const as::shard_by unit : {as::shard_by::elements, as::shard_by::whole_tensors}) {
      as::model model{as::topology(world)};
      std::vector<as::library_tensor<float, float, test::world_type>> tensors;
      for (const int size : {700, 3, 1500, 900, 41}) {
        tensors.push_back(as::parameter<as::global, float>(model, std::to_string(size), {size}));
      }
      model.commit();
      as::step_stages stages(model, {.unit = unit});
      for (const auto& tensor : tensors) {
        test::write(world, tensor.gradient(), test::ramp<float>(tensor.gradient().size(), 2 * world.rank()));
      }
      model.mark_absent(tensors[1]);
      stages.reduce_scatter();
      std::size_t owned = 0;
      for (const auto& part : stages.shards()) {
        CHECK(part.is_present == (part.name != "3"));
        CHECK((unit == as::shard_by::elements || std::to_string(part.size) == part.name));
        test::write(world, part.weights<float>(), test::read(world, part.gradient()));
        owned += part.size;
      }
      stages.allgather();
      CHECK(as::allreduce_value(world, owned, as::sum) == 3144);
      CHECK(test::is_near(test::read(world, tensors[2].value()), test::ramp<float>(1500, world.size() - 1)));
      CHECK(test::is_near(test::read(world, tensors[4].value()), test::ramp<float>(41, world.size() - 1)));
    }
  });
}
