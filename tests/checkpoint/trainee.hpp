#pragma once

#include "../support/buffer.hpp"

#include <complex>
#include <cstdint>
#include <string>
#include <vector>

namespace test {

/// A model with every kind of tensor, and two optimizers. data/runs/version-1 holds one, so it cannot change.
///
/// The ranks of a task have the same gradients, so 1, 2 or 4 of them come to the same weights.
struct trainee {
  using topology = as::topology<world_type, backbone, task>;

  const world_type& world;
  int own_task;
  buffer<float> trunk;
  buffer<float> trunk_gradient{world, values<float>(35)};
  buffer<float> table;
  buffer<double> own;
  buffer<double> own_gradient{world, {0, 0}};
  buffer<std::int32_t> drifting;
  buffer<std::complex<double>> phases;
  as::model<topology> model{
      topology(world, as::by_key<backbone>(0), as::by_key<task>(own_task == 0 ? "left" : "right"))};
  as::library_tensor<as::bfloat16, float, world_type> head =
      as::parameter<task, as::bfloat16, float>(model, "head", {3, 9 + own_task});
  as::sparse_table<float, world_type> rows = register_the_rest();
  as::optimizer<world_type, as::adamw> adamw{model, as::adamw{.lr = 0.01}, {.parameters = {"trunk", "head", "table"}}};
  as::optimizer<world_type, as::sgd> sgd{model, as::sgd{.lr = 0.1, .momentum = 0.5}, {.parameters = {"own"}}};

  /// Its first values start at `seed`.
  trainee(const world_type& ranks, int task_index, double seed)
      : world(ranks), own_task(task_index), trunk(world, ramp<float>(70, seed, 0.25)),
        table(world, ramp<float>(12, seed)), own(world, ramp<double>(2, seed + own_task)),
        drifting(world, ramp<std::int32_t>(2, seed)), phases(world, {{seed, 2}}) {
    const values<float> first = ramp<float>(head.value().size(), seed + own_task, 0.5);
    write(world, head.value(), values<as::bfloat16>(first.begin(), first.end()));
  }

  void train(int steps) {
    for (int step = 0; step < steps; ++step) {
      const std::int64_t now = adamw.steps();
      const auto wave = static_cast<double>(now % 3 - 1);
      trunk_gradient.write(ramp<float>(35, wave * 8 + own_task, -0.5));
      write(world, head.gradient(), ramp<float>(head.value().size(), wave * 4 - own_task, 0.25));
      own_gradient.write({wave, 1.0 + own_task});
      buffer<float> row(world, ramp<float>(3, wave + 2));
      rows.add_gradient(std::vector{now % 4}, row.view());
      if (now == 1) {
        model.mark_absent(head); // so that its count of updates is not the optimizer's
      }
      adamw.step();
      sgd.step();
      adamw.rule().lr *= 0.75;
      drifting.write({static_cast<std::int32_t>(now), drifting.read()[1] + world.rank()});
    }
  }

  /// All but what drifts between the ranks of a task.
  std::vector<double> weights() {
    std::vector<double> all = own.read();
    const values<float> spaced = trunk.read();
    for (std::size_t index = 0; index < spaced.size(); index += 2) {
      all.push_back(spaced[index]);
    }
    for (const float value : table.read()) {
      all.push_back(value);
    }
    for (const as::bfloat16 value : read(world, head.value())) {
      all.push_back(static_cast<float>(value));
    }
    all.push_back(phases.read()[0].real());
    return all;
  }

private:
  as::sparse_table<float, world_type> register_the_rest() {
    for (const char* name : {"trunk", "trunk again"}) {
      model.parameter(name, as::shared<backbone>(trunk.view(0, {5, 7}, {14, 2})), trunk_gradient.view(0, {5, 7}));
    }
    model.parameter("own", as::shared<as::local>(own), own_gradient);
    model.buffer("drifting", as::shared<backbone>(drifting));
    model.buffer("phases", as::shared<as::global>(phases));
    as::buffer<task, float>(model, "empty", {0, 3});
    auto handle = as::sparse_parameter(model, "table", as::shared<backbone>(table.view(0, {4, 3})));
    model.commit();
    return handle;
  }
};

} // namespace test
