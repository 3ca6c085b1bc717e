// Times a training run's checkpoints and probes on two ranks, as peers.py does for PyTorch: bench_files MODEL FOLDER
#include "../model_file.hpp"

#include <allsync/allsync.hpp>
#include <allsync/checkpoint.hpp>
#include <allsync/probe/gather.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>

namespace as = allsync;

namespace {

/// Prints the slowest rank's median time for one call, in seconds.
void measure(const as::host::communicator& world, const char* name, int calls, const std::function<void()>& work) {
  std::vector<double> samples;
  for (int round = 0; round < 3; ++round) {
    as::barrier(world);
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) {
      work();
    }
    samples.push_back(
        as::allreduce_value(world, as::seconds(std::chrono::steady_clock::now() - start).count(), as::max));
  }
  std::sort(samples.begin(), samples.end());
  if (world.rank() == 0) {
    std::printf("%s\t%g\n", name, samples[1] / calls);
  }
}

void require(bool is_right) {
  if (!is_right) {
    throw as::error("a result is wrong");
  }
}

void time_checkpoints(const as::host::communicator& world, const std::string& name,
                      const std::filesystem::path& folder) {
  as::model model{as::topology(world)};
  std::vector<as::library_tensor<float, float, as::host::communicator>> tensors;
  for (const bench::parameter_spec& spec : bench::read_parameters(name)) {
    tensors.push_back(as::parameter<as::global, float>(model, spec.name, {spec.size}));
  }
  model.commit();
  as::optimizer optimizer(model, as::adamw{});
  for (const auto& tensor : tensors) {
    std::fill(tensor.gradient().begin(), tensor.gradient().end(), 1.0F);
  }
  optimizer.step();
  const float trained = tensors.back().value()[0];
  const auto restoring = [&](const std::function<void()>& restore) {
    return [&, restore] {
      tensors.back().value()[0] = 0;
      restore();
      require(tensors.back().value()[0] == trained);
    };
  };
  measure(world, "save", 1, [&] { as::save(folder / "run", model, optimizer); });
  measure(world, "resume", 1, restoring([&] { as::resume(folder / "run", model, optimizer); }));
  measure(world, "export", 1,
          [&, round = 0]() mutable { as::export_model(folder / (std::to_string(round++) + ".safetensors"), model); });
  measure(world, "load", 1, restoring([&] { as::load(folder / "0.safetensors", model); }));
}

void time_probes(const as::host::communicator& world) {
  as::probes probes;
  std::vector<std::string> names;
  while (names.size() < 20) {
    names.push_back("loss" + std::to_string(names.size()));
  }
  measure(world, "probes: mean of 20 numbers", 200, [&] {
    for (const std::string& name : names) {
      probes.record(name, world.rank() + 0.5);
    }
    require(as::gather_probes(world, probes, as::mean)["loss0"].number() == 1);
  });
  const std::vector<int> ids(10000, 1000);
  measure(world, "probes: lists of 10,000", 20, [&] {
    probes.record("ids", ids);
    require(as::gather_probes(world, probes)["ids"].values.size() == 20000);
  });
  const std::vector<float> logits(std::size_t{1000} * (4000 + world.rank()), 1);
  measure(world, "probes: tensors of 16 MB", 5, [&] {
    probes.record("logits", as::view(logits.data(), {4000 + world.rank(), 1000}));
    require(as::gather_probes(world, probes)["logits"].shape[0] == 8001);
  });
}

} // namespace

int main(int argc, char** argv) try {
  require(argc == 3);
  as::threads::run(2, [&](auto& world) {
    time_checkpoints(world, argv[1], argv[2]);
    time_probes(world);
  });
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
