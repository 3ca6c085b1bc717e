// The mean of real models' gradients, beside hand-written MPI buckets.
#include "model_file.hpp"
#include "mpi_baselines.hpp"
#include "session.hpp"
#include "values.hpp"

#include <span>
#include <string>
#include <vector>

namespace {

namespace as = allsync;

bench::contender averaging(const char* name, const as::mpi::communicator& world,
                           const std::vector<std::span<float>>& gradients, std::function<void()> call) {
  const auto prepare = [gradients, rank = world.rank()] {
    for (const std::span<float> gradient : gradients) {
      bench::fill(gradient, rank);
    }
  };
  const auto is_right = [gradients, mean = (world.size() + 1) / 2.0](int /*calls*/) {
    return std::all_of(gradients.begin(), gradients.end(),
                       [&](auto gradient) { return bench::holds_multiple(gradient, mean); });
  };
  return {name, prepare, std::move(call), is_right};
}

} // namespace

void bench::time_gradients(session& current, const std::string& model) {
  const std::vector<bench::parameter_spec> parameters = bench::read_parameters(model);
  const as::topology topo(current.world);

  as::model in_library(topo);
  as::model in_users(topo);
  std::vector<as::library_tensor<float, float, as::mpi::communicator>> handles;
  std::vector<std::vector<float>> memory; // one allocation for each tensor, as a framework would make
  std::vector<std::span<float>> users_gradients;
  for (const auto& [tensor, size] : parameters) {
    handles.push_back(as::parameter<as::global, float>(in_library, tensor, {size}));
    const std::span<float> value = memory.emplace_back(size);
    in_users.parameter(tensor, as::shared<as::global>(value), users_gradients.emplace_back(memory.emplace_back(size)));
  }
  in_library.commit();
  in_users.commit();
  std::vector<std::span<float>> library_gradients;
  library_gradients.reserve(handles.size());
  for (const auto& handle : handles) {
    library_gradients.emplace_back(handle.gradient().data(), handle.gradient().size());
  }

  std::vector<float> flat(bench::total_size(parameters));
  const auto& world = current.world;
  current.results.add(
      {"gradients", model, flat.size() * sizeof(float), allreduce_bus_factor(world.size()),
       bench::race(world,
                   {averaging("MPI buckets", world, {flat}, [&] { bench::mpi_bucketed_mean(flat); }),
                    averaging("ordinary", world, users_gradients, [&] { in_users.allreduce_gradients(as::mean); }),
                    averaging("library", world, library_gradients, [&] { in_library.allreduce_gradients(as::mean); })},
                   1, current.budget)});
}
