// Wrapped modules against one process that sees all ranks' batches.
#include "support.hpp"

#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include <memory>
#include <optional>
#include <random>

namespace {

/// A `channels_last` filter, a tied weight, a sparse gradient, views of a flat buffer, and a layer that may go unused.
struct awkward_net : torch::nn::Module {
  torch::nn::Conv2d filter = register_module("filter", torch::nn::Conv2d(2, 3, 2));
  torch::nn::Linear encoder = register_module("encoder", torch::nn::Linear(12, 5));
  torch::nn::Linear sometimes = register_module("sometimes", torch::nn::Linear(5, 5));
  at::Tensor table = register_parameter("table", at::empty({7, 5}));
  at::Tensor decoder = register_parameter("decoder", encoder->weight);
  at::Tensor flat;
  at::Tensor odd;
  at::Tensor even;

  awkward_net(std::uint64_t seed, const at::Device& device) : flat(test::noise(seed, {5, 2}, device)) {
    test::prepare(*this, seed, device);
    filter->weight.set_data(filter->weight.contiguous(at::MemoryFormat::ChannelsLast));
    even = register_parameter("even", flat.select(1, 0).detach());
    odd = register_parameter("odd", flat.select(1, 1).detach());
  }

  at::Tensor loss(std::uint64_t seed, bool uses_all, bool is_sparse) {
    const at::Tensor images = test::noise(seed, {4, 2, 3, 3}, flat.device());
    const at::Tensor rows = (at::arange(4, flat.device()) * static_cast<int>(seed % 7)) % 7;
    at::Tensor x = encoder(filter(images).flatten(1)) + at::embedding(table, rows, -1, false, is_sparse);
    x = (uses_all ? sometimes(x) : x).tanh() * even + odd;
    return x.mm(decoder).square().mean();
  }
};

struct random_run {
  std::mt19937 dice;
  bool uses_ours;
  bool overlaps;

  bool one_in(unsigned odds) { return dice() % odds == 0; }

  void check(test::world_type& world) {
    const at::Device device = test::device_of(world);
    awkward_net net(world.rank(), device);
    awkward_net alone(0, device);
    const at::Tensor pin =
        one_in(2) && world.rank() == 0 ? net.filter->weight.detach() : at::Tensor(); // it cannot move
    as::data_parallel parallel(net, world, {.bucket_bytes = one_in(2) ? 400U : 1U << 20, .overlap = overlaps});
    torch::optim::AdamW reference(distinct_parameters(alone), torch::optim::AdamWOptions(0.01).weight_decay(0.1));
    if (uses_ours) {
      as::module_optimizer ours(parallel, as::adamw{.lr = 0.01, .weight_decay = 0.1}, {.overlap = overlaps});
      train(world, parallel, net, ours, alone, reference);
    } else {
      torch::optim::AdamW theirs(distinct_parameters(net), torch::optim::AdamWOptions(0.01).weight_decay(0.1));
      train(world, parallel, net, theirs, alone, reference);
    }
    test::check_same_parameters(net, alone);
    CHECK(net.flat.allclose(alone.flat, 1e-9, 1e-9));
    CHECK(net.filter->weight.is_contiguous(at::MemoryFormat::ChannelsLast));
  }

  /// libtorch lists a tied weight under each name, and would update it twice.
  static std::vector<at::Tensor> distinct_parameters(const awkward_net& net) {
    auto named = net.named_parameters();
    named.erase("decoder");
    return named.values();
  }

  void train(test::world_type& world, auto& parallel, awkward_net& net, auto& optimizer, awkward_net& alone,
             torch::optim::AdamW& reference) {
    for (int step = 0; step < 4; ++step) {
      const bool drops_gradients = uses_ours || one_in(2);
      net.zero_grad(drops_gradients);
      alone.zero_grad(drops_gradients);
      for (auto passes_left = 1 + dice() % 3; passes_left-- > 0;) {
        if (passes_left > 0 && (one_in(2) || (uses_ours && overlaps))) {
          const auto accumulating = parallel.accumulate();
          if (!backward(world, net, alone)) {
            parallel.skip_backward();
          }
        } else if (!backward(world, net, alone)) {
          parallel.skip_backward();
        }
      }
      optimizer.step();
      reference.step();
    }
  }

  /// Returns whether this rank had a batch.
  bool backward(test::world_type& world, awkward_net& net, awkward_net& alone) {
    bool had_batch = false;
    for (int rank = 0; rank < world.size(); ++rank) {
      const std::uint64_t batch = dice();
      const bool uses_all = one_in(4);
      if (!one_in(5)) {
        (alone.loss(batch, uses_all, false) / world.size()).backward();
        if (rank == world.rank()) {
          net.loss(batch, uses_all, true).backward();
          had_batch = true;
        }
      }
    }
    return had_batch;
  }
};

} // namespace

TEST_CASE("Linear with different seeds and a share of the batch each ends as one process on the whole batch") {
  test::on_every_world([](test::world_type& world) {
    const at::Device device = test::device_of(world);
    torch::nn::Linear net(5, 3);
    torch::nn::Linear alone(5, 3);
    test::prepare(*net, world.rank(), device);
    test::prepare(*alone, 0, device);
    torch::optim::SGD optimizer(net->parameters(), 0.1); // it may come before the wrapper
    torch::optim::SGD reference(alone->parameters(), 0.1);
    const as::data_parallel parallel(net, world);
    for (int step = 0; step < 3; ++step) {
      const at::Tensor batch = test::noise(step, {std::int64_t{4} * world.size(), 5}, device);
      optimizer.zero_grad();
      net(batch.chunk(world.size())[world.rank()]).square().mean().backward();
      optimizer.step();
      reference.zero_grad();
      alone(batch).square().mean().backward();
      reference.step();
    }
    test::check_same_parameters(*net, *alone);
  });
}

TEST_CASE("random runs with accumulation, unused layers and idle ranks end as one process does") {
  test::on_every_world([](test::world_type& world) {
    const unsigned runs = test::device_of(world).is_cuda() ? 4 : 12;
    for (unsigned run = 0; run < runs; ++run) {
      INFO("run " << run);
      random_run{std::mt19937(run), run % 2 == 1, run / 2 % 2 == 0}.check(world);
    }
  });
}
