#pragma once

#include "fashion_mnist.hpp"

#include <allsync/adapt/torch.hpp>

#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>

#include <array>
#include <cstdint>
#include <memory>

namespace fashion {

struct backbone : allsync::scope<"backbone"> {};
struct task : allsync::scope<"task"> {};

/// What an image shows, or by how many quarters it has been turned.
inline constexpr std::array task_names{"article", "rotation"};
inline constexpr int task_count = task_names.size();

struct batch {
  torch::Tensor inputs;
  torch::Tensor targets;

  batch(const dataset& data, int task_index, std::int64_t first, std::int64_t count)
      : inputs(data.images.narrow(0, first, count).unsqueeze(1) / 127.5 - 1),
        targets(task_index == 0 ? data.labels.narrow(0, first, count) : torch::arange(first, first + count) % 4) {
    for (std::int64_t quarters = 1; quarters < 4 && task_index == 1; ++quarters) {
      const torch::Tensor chosen = targets == quarters;
      inputs.index_put_({chosen}, inputs.index({chosen}).rot90(quarters, {2, 3}));
    }
  }
};

struct trunk_module : torch::nn::Module {
  torch::nn::Conv2d first = register_module("first", torch::nn::Conv2d(1, 16, 5));
  torch::nn::Conv2d second = register_module("second", torch::nn::Conv2d(16, 32, 5));
  torch::nn::Linear dense = register_module("dense", torch::nn::Linear(32 * 4 * 4, 128));
  /// Each task weighs the shared channels in its own way.
  torch::Tensor task_gain = register_parameter("task_gain", torch::ones({32, 1, 1}));

  torch::Tensor forward(torch::Tensor x) {
    x = torch::max_pool2d(first(x), 2).relu();
    x = torch::max_pool2d(second(x), 2).relu() * task_gain;
    return dense(x.flatten(1)).relu();
  }
};

struct network : torch::nn::Module {
  std::shared_ptr<trunk_module> trunk = register_module("trunk", std::make_shared<trunk_module>());
  torch::nn::Linear head;

  explicit network(int task_index) : head(register_module("head", torch::nn::Linear(128, task_index == 0 ? 10 : 4))) {}

  torch::Tensor forward(const torch::Tensor& images) { return head(trunk->forward(images)); }
  torch::Tensor loss(const batch& data) { return torch::cross_entropy_loss(forward(data.inputs), data.targets); }
};

/// Collective. All ranks share the trunk, except its gains; those and the head belong to the ranks of one task.
template <allsync::communicator Communicator>
auto wrap(const network& net, const Communicator& world, int task_index) {
  const allsync::topology topo(world, allsync::by_key<backbone>(0), allsync::by_key<task>(task_index));
  return allsync::data_parallel(net, topo,
                                {allsync::for_module<backbone>(net.trunk), allsync::for_module<task>(net.head),
                                 allsync::for_suffix<task>(".task_gain")});
}

} // namespace fashion
