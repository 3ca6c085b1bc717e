#pragma once

#include "context.hpp"

#include <allsync/adapt/torch.hpp>

#include <torch/nn/modules/linear.h>

namespace libtorch_page {
struct network : torch::nn::Module {
  torch::nn::Linear trunk{nullptr};
  torch::nn::Linear head{nullptr};
};
extern std::shared_ptr<network> net;
extern decltype(as::data_parallel(net, world)) parallel;
extern torch::Tensor loss;
} // namespace libtorch_page
