// Times training steps of a libtorch module with and without allsync, in turn, as ddp.py does for PyTorch:
//
//     mpiexec -n 2 bench_torch MODEL BATCH SECONDS
//
// It prints the number of weights, and then for each kind of step its times in microseconds, on the slowest rank.

#include "models.hpp"

#include <allsync/adapt/torch.hpp>
#include <allsync/mpi.hpp>

#include <ATen/Parallel.h>
#include <torch/optim/sgd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace as = allsync;

namespace bench {

struct trainee {
  classifier net;
  torch::optim::SGD optimizer{net.parameters(), torch::optim::SGDOptions(1e-3).momentum(0.9)};

  explicit trainee(const std::string& kind) : net(kind) {}

  /// A sum over all weights, to compare ranks by.
  double checksum() const {
    double total = 0;
    for (const torch::Tensor& weights : net.parameters()) {
      total += weights.sum(torch::kDouble).item<double>();
    }
    return total;
  }
};

struct step_kind {
  const char* name;
  std::function<void()> run;
  std::string times{};
};

inline void take_turns(const as::host::communicator& world, std::span<step_kind> kinds, as::seconds budget) {
  using clock = std::chrono::steady_clock;
  constexpr int warm_up_rounds = 3;
  const clock::time_point start = clock::now();
  for (std::size_t round = 0;
       as::allreduce_value(world, round <= warm_up_rounds || clock::now() - start < budget, as::logical_or); ++round) {
    for (std::size_t turn = 0; turn < kinds.size(); ++turn) {
      step_kind& kind = kinds[(turn + round) % kinds.size()];
      as::barrier(world);
      const clock::time_point begin = clock::now();
      kind.run();
      const std::chrono::duration<double, std::micro> taken = clock::now() - begin;
      const double slowest = as::allreduce_value(world, taken.count(), as::max);
      kind.times += round < warm_up_rounds ? "" : " " + std::to_string(slowest);
    }
  }
}

} // namespace bench

int main(int argc, char** argv) try {
  const as::mpi::environment environment(argc, argv);
  const as::mpi::communicator world = as::mpi::world();
  if (argc != 4) {
    throw std::runtime_error("usage: bench_torch cnn|mlp|resnet18 BATCH SECONDS");
  }
  at::set_num_threads(1);
  at::manual_seed(world.rank());
  const torch::Tensor images = torch::randn({std::stoi(argv[2]), 3, 32, 32});
  const torch::Tensor labels = torch::randint(10, {images.size(0)});
  const auto train = [&](const bench::classifier& net, auto& optimizer) {
    optimizer.zero_grad();
    torch::cross_entropy_loss(net.forward(images), labels).backward();
    optimizer.step();
  };

  bench::trainee plain(argv[1]);
  bench::trainee wrapped(argv[1]);
  bench::trainee sharded(argv[1]);
  const as::data_parallel parallel(wrapped.net, world);
  as::data_parallel sharded_parallel(sharded.net, world);
  as::module_optimizer ours(sharded_parallel, as::sgd{.lr = 1e-3, .momentum = 0.9});
  std::array kinds{bench::step_kind{"plain", [&] { train(plain.net, plain.optimizer); }},
                   bench::step_kind{"allsync", [&] { train(wrapped.net, wrapped.optimizer); }},
                   bench::step_kind{"allsync_optimizer", [&] { train(sharded.net, ours); }}};
  bench::take_turns(world, kinds, as::seconds(std::stod(argv[3])));

  for (const double checksum : {wrapped.checksum(), sharded.checksum()}) {
    if (as::allreduce_value(world, checksum, as::min) != as::allreduce_value(world, checksum, as::max)) {
      throw std::runtime_error("the ranks' weights have drifted apart");
    }
  }
  if (world.rank() == 0) {
    long long weights = 0;
    for (const torch::Tensor& parameter : plain.net.parameters()) {
      weights += parameter.numel();
    }
    std::printf("weights %lld\n", weights);
    for (const bench::step_kind& kind : kinds) {
      std::printf("%s%s\n", kind.name, kind.times.c_str());
    }
  }
  return EXIT_SUCCESS;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
