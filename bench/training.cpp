// The mean of real models' gradients, alone and with AdamW, beside hand-written MPI buckets.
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
}

void time_step(session& current, const std::string& model) {
  const std::vector<parameter_spec> parameters = read_parameters(model);
  const std::size_t size = total_size(parameters);
  // Each starts at another place in its page, or the four streams would evict each other from the cache.
  constexpr std::size_t gap = 208;
  std::vector<float> flat(4 * (size + gap));
  const auto part = [&](std::size_t index) { return std::span(flat).subspan(index * (size + gap), size); };
  int flat_steps = 0;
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
      {stepping("MPI buckets + AdamW", {part(1)}, {part(0)},
                [&] {
                  return mpi_bucketed_adamw(part(0), part(1).data(), part(2).data(), part(3).data(), ++flat_steps),
                         flat_steps;
                }),
       stepping("ordinary", ordinary.weights, ordinary.gradients,
                [&] { return on_ordinary.step(), on_ordinary.steps(); }),
       stepping("library", library.weights, library.gradients, [&] { return on_library.step(), on_library.steps(); })});
}

} // namespace bench
