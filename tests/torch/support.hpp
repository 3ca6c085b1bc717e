#pragma once

#include "../support/world.hpp"

#include <allsync/adapt/torch.hpp>

#include <ATen/CPUGeneratorImpl.h>
#include <torch/nn/module.h>

#include <cstdint>
#include <string>

namespace test {

inline at::Device device_of(const world_type& world) { return as::detail::torch_junction(world).device(); }

/// Threads share libtorch's own generator, so each test draws from one of its own.
inline at::Tensor noise(std::uint64_t seed, at::IntArrayRef shape, const at::Device& device) {
  return at::randn(shape, at::detail::createCPUGenerator(seed), at::kDouble).to(device);
}

/// Moves a module to `device` as doubles, which libtorch computes alike everywhere, and fills its parameters.
inline void prepare(torch::nn::Module& net, std::uint64_t seed, const at::Device& device) {
  const at::NoGradGuard no_history;
  net.to(device);
  seed *= 100;
  for (at::Tensor& parameter : net.parameters()) {
    parameter.set_data(0.3 * noise(++seed, parameter.sizes(), device));
  }
}

inline void check_same_parameters(const torch::nn::Module& net, const torch::nn::Module& expected) {
  const auto others = expected.named_parameters();
  for (const auto& item : net.named_parameters()) {
    CHECK_MESSAGE(item.value().allclose(others[item.key()], 1e-9, 1e-9), item.key());
  }
}

/// Two scalars, so that a gradient is what they are multiplied by.
struct two_weights : torch::nn::Module {
  at::Tensor a;
  at::Tensor b;

  explicit two_weights(const at::Device& device, at::ScalarType type = at::kFloat)
      : a(register_parameter("a", at::ones({}, at::TensorOptions(device).dtype(type)))),
        b(register_parameter("b", at::ones({}, a.options()))) {}
};

inline double value_of(const at::Tensor& scalar) { return scalar.item<double>(); }

// Gradients of 1, 3, 5 and so on, and their mean.
inline double own_slope(const world_type& world) { return 2 * world.rank() + 1; }
inline double mean_slope(const world_type& world) { return world.size(); }

} // namespace test
