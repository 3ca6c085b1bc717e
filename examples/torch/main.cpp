// Trains one CNN on two tasks of Fashion-MNIST, with libtorch:
//
//     mpiexec -n 2 fashion [STEPS [FOLDER]]

#include "network.hpp"

#include <allsync/mpi.hpp>

#include <ATen/Parallel.h>
#include <torch/optim/adamw.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <vector>

namespace as = allsync;

int main(int argc, char** argv) try {
  const as::mpi::environment environment(argc, argv);
  const as::mpi::communicator world = as::mpi::world();
  const long steps = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1000;
  if (steps <= 0) {
    throw std::runtime_error("usage: fashion [STEPS [FOLDER]]");
  }
  const std::filesystem::path folder = argc > 2 ? argv[2] : fashion::debian_folder;
  const fashion::dataset training(folder, "train");
  const fashion::dataset held_out(folder, "t10k");
  at::set_num_threads(1); // each rank has a core
  at::manual_seed(world.rank());

  const int task = world.rank() % fashion::task_count;
  fashion::network net(task);
  auto parallel = fashion::wrap(net, world, task);
  torch::optim::AdamW optimizer(net.parameters(), 2e-3); // or as::module_optimizer optimizer(parallel, as::adamw{...})

  constexpr std::int64_t batch_size = 64;
  for (std::int64_t step = 0; step < steps; ++step) {
    const std::int64_t index = (step * world.size() + world.rank()) % (training.size() / batch_size);
    optimizer.zero_grad();
    net.loss({training, task, index * batch_size, batch_size}).backward(); // averages each gradient within its group
    optimizer.step();
  }

  if (world.rank() < fashion::task_count) {
    const torch::NoGradGuard no_history;
    const fashion::batch all(held_out, task, 0, held_out.size());
    std::vector<torch::Tensor> guesses;
    for (const torch::Tensor& images : all.inputs.split(batch_size)) {
      guesses.push_back(net.forward(images).argmax(1));
    }
    const torch::Tensor accuracy = (torch::cat(guesses) == all.targets).to(torch::kDouble).mean();
    std::printf("held-out accuracy: %s %.3f\n", fashion::task_names[task], accuracy.item<double>());
  }
  return EXIT_SUCCESS;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
