// The mean of real models' gradients, alone and with each optimizer, beside hand-written MPI buckets.
#include "mpi_baselines.hpp"
#include "session.hpp"
#include "timed_model.hpp"
#include "values.hpp"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

namespace bench {
namespace {

std::function<void()> filling(const tensors& gradients, int rank) {
  return [=] {
    std::for_each(gradients.begin(), gradients.end(), [=](std::span<float> gradient) { fill(gradient, rank); });
  };
}

void add_row(session& current, const char* table, const std::string& model, std::size_t size,
             const std::vector<contender>& contenders) {
  current.results.add({table, model, size * sizeof(float), allreduce_bus_factor(current.world.size()),
                       race(current.world, contenders, 1, current.budget)});
}

} // namespace

void time_gradients(session& current, const std::string& model) {
  const std::vector<parameter_spec> parameters = read_parameters(model);
  std::vector<float> flat(total_size(parameters));
  timed_model ordinary(current.world, parameters, memory::ordinary);
  timed_model library(current.world, parameters, memory::library);
  const auto averaging = [&](const char* name, const tensors& gradients, std::function<void()> call) {
    const auto is_mean = [mean = (current.world.size() + 1) / 2.0](std::span<float> gradient) {
      return holds_multiple(gradient, mean);
    };
    return contender{name, filling(gradients, current.world.rank()), std::move(call),
                     [=](int /*calls*/) { return std::all_of(gradients.begin(), gradients.end(), is_mean); }};
  };
  add_row(current, "gradients", model, flat.size(),
          {averaging("MPI buckets", {flat}, [&] { mpi_bucketed_mean(flat); }),
           averaging("ordinary", ordinary.gradients, [&] { ordinary.model.allreduce_gradients(as::mean); }),
           averaging("library", library.gradients, [&] { library.model.allreduce_gradients(as::mean); })});
  std::vector<float> bucket((std::size_t{1} << 20) / sizeof(float));
  add_row(current, "scattered", model, flat.size(),
          {averaging("MPI buckets, packed", ordinary.gradients, [&] { mpi_packed_mean(ordinary.gradients, bucket); }),
           averaging("ordinary", ordinary.gradients, [&] { ordinary.model.allreduce_gradients(as::mean); })});
}

void time_optimizers(session& current, const std::string& model) {
  const std::vector<parameter_spec> parameters = read_parameters(model);
  const std::size_t size = total_size(parameters);
  timed_model library(current.world, parameters, memory::library);
  const auto stepping = [&](const char* name, std::span<float> weights, const tensors& gradients,
                            std::function<void()> step) {
    return contender{name, filling(gradients, current.world.rank()), std::move(step),
                     [=](int /*calls*/) { return weights[0] * base_value(0) < 0; }};
  };
  const auto add = [&](const char* name, void (flat_trainer::*by_hand)(), const auto& rule, as::clipping clip = {}) {
    flat_trainer flat(size);
    as::optimizer optimizer(library.model, rule, {.step = {.clip = clip}});
    library.weights.back()[0] = 0;
    add_row(current, "optimizers", model + " " + name, size,
            {stepping("MPI buckets", flat.weights(), {flat.gradients()}, [&] { (flat.*by_hand)(); }),
             stepping("library", library.weights.back(), library.gradients, [&] { optimizer.step(); })});
  };
  add("SGD", &flat_trainer::sgd, as::sgd{.momentum = 0.9});
  add("RMSprop", &flat_trainer::rmsprop, as::rmsprop{});
  add("AdamW", &flat_trainer::adamw, as::adamw{});
  add("clipped", &flat_trainer::clipped_adamw, as::adamw{}, as::clip_global_norm(1));
}

void time_step(session& current, const std::string& model) {
  const std::vector<parameter_spec> parameters = read_parameters(model);
  const std::size_t size = total_size(parameters);
  flat_trainer flat(size);
  timed_model ordinary(current.world, parameters, memory::ordinary);
  timed_model library(current.world, parameters, memory::library);
  as::optimizer on_ordinary(ordinary.model, as::adamw{});
  as::optimizer on_library(library.model, as::adamw{});
  const auto stepping = [&](const char* name, const tensors& weights, const tensors& gradients,
                            const std::function<std::int64_t()>& step) {
    const auto steps = std::make_shared<int>();
    const auto has_moved = [=](std::span<float> tensor) { return holds_adamw_steps(tensor, *steps); };
    return contender{name, filling(gradients, current.world.rank()), [=] { *steps = static_cast<int>(step()); },
                     [=](int /*calls*/) { return std::all_of(weights.begin(), weights.end(), has_moved); }};
  };
  add_row(
      current, "step", model, size,
      {stepping("MPI buckets + AdamW", {flat.weights()}, {flat.gradients()}, [&] { return flat.adamw(), flat.steps; }),
       stepping("ordinary", ordinary.weights, ordinary.gradients,
                [&] { return on_ordinary.step(), on_ordinary.steps(); }),
       stepping("library", library.weights, library.gradients, [&] { return on_library.step(), on_library.steps(); })});
}

} // namespace bench
