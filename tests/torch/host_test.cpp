// Cases for the CPU alone: the example's network on real images, and libtorch's tensors in plain collectives.
#include "support.hpp"

#include "../../examples/torch/network.hpp"
#include "../checkpoint/scratch.hpp"
#include "../support/simulated_hosts.hpp"

#include <allsync/checkpoint/resume.hpp>
#include <allsync/checkpoint/save.hpp>

#include <ATen/Parallel.h>
#include <torch/optim/sgd.h>

#include <deque>

TEST_CASE("the Fashion-MNIST network on four ranks matches one process on each task's whole batch") {
  const fashion::dataset data(fashion::debian_folder, "t10k");
  const auto train = [&](fashion::network& net, int task, std::int64_t first, std::int64_t count) {
    fashion::batch part(data, task, first, count);
    part.inputs = part.inputs.to(at::kDouble);
    net.zero_grad();
    net.loss(part).backward();
  };
  constexpr std::int64_t steps = 3;
  constexpr std::int64_t share = 6;
  constexpr double rate = 1e-3;

  std::deque<fashion::network> alone;
  for (const int task : {0, 1}) {
    test::prepare(alone.emplace_back(task), task, at::kCPU);
  }
  for (const char* layer : {"first", "second", "dense"}) { // one trunk, which both tasks add their gradients to
    for (const auto& item : alone[1].trunk->named_children()[layer]->named_parameters()) {
      item.value().set_data(alone[0].trunk->named_children()[layer]->named_parameters()[item.key()]);
    }
  }
  for (std::int64_t step = 0; step < steps; ++step) {
    for (const int task : {0, 1}) {
      train(alone[task], task, 2 * share * step, 2 * share);
    }
    for (const int task : {0, 1}) {
      for (const auto& item : alone[task].named_parameters()) {
        const bool is_shared = item.key().starts_with("trunk.") && item.key() != "trunk.task_gain";
        item.value().data().sub_(item.value().grad(), is_shared ? rate / 2 : rate);
      }
    }
  }

  as::threads::run(4, [&](auto& world) {
    const int task = world.rank() % 2;
    fashion::network net(task);
    test::prepare(net, world.rank(), at::kCPU);
    const auto parallel = fashion::wrap(net, world, task);
    torch::optim::SGD optimizer(net.parameters(), rate);
    for (std::int64_t step = 0; step < steps; ++step) {
      train(net, task, share * (2 * step + world.rank() / 2), share);
      optimizer.step();
    }
    test::check_same_parameters(net, alone[task]);
  });
}

TEST_CASE("a libtorch tensor is reduced by logical index, and its type is checked") {
  as::threads::run(2, [](auto& world) {
    const at::Tensor values = at::arange(6, at::kBFloat16).view({2, 3});
    const at::Tensor own = world.rank() == 0 ? values.clone() : values.t().contiguous().t();
    as::allreduce(world, as::view<at::BFloat16>(own), as::sum);
    CHECK(own.equal(2 * values));
    test::check_throws<as::error>([&] { as::view<float>(own); }, {"holds bfloat16, not float32"});
    test::check_throws<as::error>([&] { as::device_view<as::bfloat16>(own); }, {"on cpu, not on a GPU"});
  });
}

TEST_CASE("large gradients, which take another way into the library's memory, arrive whole in every layout") {
  as::threads::run(2, [](auto& world) {
    at::set_num_threads(1);
    for (const auto format : {at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast}) {
      const at::Tensor slopes = test::noise(1, {67, 33, 3, 3}, at::kCPU);
      torch::nn::Module net;
      const at::Tensor weight = net.register_parameter("weight", slopes.clone(format));
      as::data_parallel parallel(net, world);
      (weight * slopes * test::own_slope(world)).sum().backward();
      CHECK(weight.grad().allclose(2 * slopes));
      weight.mutable_grad() = slopes * test::own_slope(world);
      parallel.allreduce_gradients();
      CHECK((weight.grad().allclose(2 * slopes) && weight.equal(slopes)));
    }
  });
}

TEST_CASE("between hosts, buckets are reduced beside backward, and may cross on a 16-bit wire") {
  test::network({0, 0, 1, 1}).run([](auto& world) {
    test::two_weights net(at::kCPU);
    const as::data_parallel parallel(net, world, {.bucket_bytes = 1, .wire = as::wire<as::bfloat16>});
    for (int step = 1; step <= 3; ++step) {
      net.zero_grad();
      ((world.rank() == 3 ? net.a : net.a + net.b) * step * test::own_slope(world)).backward();
      CHECK(test::value_of(net.a.grad()) == 4 * step);
      CHECK(test::value_of(net.b.grad()) == 2.25 * step);
    }
  });
}

TEST_CASE("a module that is saved as channels_last resumes in the other layout, with its optimizer") {
  const test::scratch folder;
  as::threads::run(2, [&](auto& world) {
    const auto run = [&](at::MemoryFormat format, bool resumes) {
      torch::nn::Module net;
      at::Tensor weight =
          net.register_parameter("weight", test::noise(resumes ? 1 : 2, {4, 3, 3, 3}, at::kCPU).clone(format));
      as::data_parallel parallel(net, world);
      as::module_optimizer optimizer(parallel, as::adam{});
      const auto step = [&](std::uint64_t batch) {
        (weight * test::noise(batch + world.rank(), weight.sizes(), at::kCPU)).sum().backward();
        optimizer.step();
      };
      if (resumes) {
        as::resume(folder / "run", parallel.model(), optimizer);
      } else {
        step(10);
        as::save(folder / "run", parallel.model(), optimizer);
      }
      step(20);
      return weight;
    };
    const at::Tensor unbroken = run(at::MemoryFormat::ChannelsLast, false);
    CHECK(run(at::MemoryFormat::Contiguous, true).equal(unbroken));
  });
}

TEST_CASE("a gradient does not get its task's weight twice") {
  as::threads::run(2, [](auto& world) {
    test::two_weights net(at::kCPU);
    as::data_parallel parallel(net, world);
    as::weigh_tasks<as::local>(parallel.model(), 1);
    for (const bool drops_gradients : {false, true, false}) {
      net.zero_grad(drops_gradients);
      (net.a * 6).backward();
      CHECK(test::value_of(net.a.grad()) == 6);
    }
    test::check_throws<as::error>([&] { parallel.allreduce_gradients(); }, {"\"a\" already has its task's weight"});
    test::check_throws<std::exception>([&] { (net.a * 6).backward(); }, {"accumulate()"});
  });
}

TEST_CASE("a tied weight is exported under both names, and loads from either") {
  const test::scratch folder;
  as::threads::run(1, [&](auto& world) {
    torch::nn::Module net;
    const at::Tensor weight = net.register_parameter("out", net.register_parameter("in", at::ones({2})));
    as::data_parallel parallel(net, world);
    as::export_model(folder / "both", parallel.model());
    CHECK(as::open_checkpoint(folder / "both").tensors.size() == 2);
    weight.data().zero_();
    as::load(folder / "both", parallel.model(), {.ignore = {"in"}});
    CHECK(weight.equal(at::ones({2})));
  });
}
