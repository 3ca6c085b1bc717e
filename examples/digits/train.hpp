#pragma once

// Multi-task training with allsync. Ranks take the three tasks in turn. All of them share the backbone, the two-way
// tasks share a neck, and each head belongs to one task.

#include "network.hpp"

#include <allsync/allsync.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdio>
#include <vector>

namespace digits {

namespace as = allsync;

struct backbone : as::scope<"backbone"> {};
struct neck : as::scope<"neck"> {};
struct task : as::scope<"task"> {};

struct settings {
  int steps = 600;
  as::sgd rule{.lr = 0.08, .momentum = 0.9};
  bool prints = true;
};

struct outcome {
  float accuracy; ///< Of this rank's task, on the held-out images.
  std::vector<float> weights;
};

inline layer<> layer_on(const auto& parameter, bool has_relu) {
  const as::extents& shape = parameter.shape();
  return {static_cast<int>(shape[1]) - 1, static_cast<int>(shape[0]), has_relu, parameter.value().data(),
          parameter.gradient().data()};
}

/// Prints one figure for each task, from the task's first rank.
void print_by_task(const auto& world, const settings& options, const char* heading, float figure) {
  const auto figures = as::gather(as::on_host(world), as::view(&figure));
  if (options.prints && world.rank() == 0) {
    std::printf("%-18s", heading);
    for (std::size_t i = 0; i < std::min(tasks.size(), figures.size()); ++i) {
      std::printf("  %s %.4f", tasks[i].name, static_cast<double>(figures[i]));
    }
    std::printf("\n");
  }
}

template <as::communicator World>
using topology = as::topology<World, backbone, neck, task>;

template <as::communicator World>
topology<World> take_turns(const World& world) {
  const task_spec& mine = task_of(world.rank());
  return topology<World>(world, as::by_key<backbone>(0), as::by_key<neck>(mine.family), as::by_key<task>(mine.name));
}

/// One rank's model, network and optimizer.
template <as::communicator World, class Processor = cpu>
struct learner {
  as::model<topology<World>> model;
  network<Processor> net;
  as::optimizer<World, as::sgd> optimizer;
  as::cosine_schedule schedule;

  learner(const topology<World>& topo, const task_spec& mine, const settings& options, Processor processor = {})
      : model(topo), net(processor, commit_layers(mine)), optimizer(model, options.rule),
        schedule{options.rule.lr, options.steps} {
    if (options.prints && topo.rank() == 0) {
      std::printf("%s%s", to_string(topo).c_str(), to_string(model.plan()).c_str());
    }
    net.set_first_weights(topo.rank());
    model.broadcast();
  }

  void learn(const batch& rows) {
    net.forward_pass(rows);
    net.backward_pass();
    optimizer.rule().lr = schedule(optimizer.steps());
    optimizer.step(); // each tensor's mean is taken within its own group
  }

private:
  std::array<layer<>, 3> commit_layers(const task_spec& mine) {
    const auto trunk = as::parameter<backbone, float>(model, "backbone", {backbone_width, pixels + 1});
    const auto middle = as::parameter<neck, float>(model, "neck", {neck_width, backbone_width + 1});
    const auto head = as::parameter<task, float>(model, "head", {mine.classes, neck_width + 1});
    model.commit();
    return {layer_on(trunk, true), layer_on(middle, true), layer_on(head, false)};
  }
};

/// The shortest run, on any engine. run.hpp adds a layout file, probes and checkpoints.
template <as::communicator World, class Processor = cpu>
outcome train(const World& world, const dataset& data, const settings& options = {}, Processor processor = {}) {
  const task_spec& mine = task_of(world.rank());
  const topology<World> topo = take_turns(world);
  learner<World, Processor> pupil(topo, mine, options, processor);
  for (int step = 0; step < options.steps; ++step) {
    pupil.learn(draw_batch(data, world.rank(), step));
    if ((step + 1) % 100 == 0) {
      const float loss = as::allreduce_value<task>(topo, pupil.net.mean_score().loss, as::mean);
      print_by_task(world, options, ("step " + std::to_string(step + 1) + " loss").c_str(), loss);
    }
  }

  pupil.net.forward_pass(held_out_batch(data, mine));
  outcome result{pupil.net.mean_score().is_right, pupil.net.weights()};
  print_by_task(world, options, "held-out accuracy", result.accuracy);
  return result;
}

} // namespace digits
