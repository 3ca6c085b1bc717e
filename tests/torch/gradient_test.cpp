// Where a wrapped module's tensors live, and what becomes of its gradients.
#include "support.hpp"

#include <torch/csrc/autograd/autograd.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/optim/sgd.h>
#include <torch/serialize.h>

#include <optional>
#include <sstream>

using test::mean_slope;
using test::own_slope;
using test::value_of;

TEST_CASE("a channels_last gradient stays in the library's memory and keeps its layout, through zero_grad") {
  test::on_every_world([](test::world_type& world) {
    torch::nn::Conv2d net(3, 4, 3);
    test::prepare(*net, world.rank(), test::device_of(world));
    net->weight.set_data(net->weight.contiguous(at::MemoryFormat::ChannelsLast));
    as::data_parallel parallel(net, world);
    torch::optim::SGD optimizer(net->parameters(), 0.1);
    const as::detail::entry& weight = parallel.model().core()->entries()[parallel.model().find("weight").index];
    REQUIRE(weight.gradient->is_library);
    const at::Tensor as_in_a_file = at::empty(net->weight.sizes(), at::kDouble);
    world.download(weight.logical_value(), static_cast<std::byte*>(as_in_a_file.data_ptr()));
    CHECK(as_in_a_file.equal(net->weight.cpu()));
    const at::Tensor slopes = test::noise(9, net->weight.sizes(), test::device_of(world));
    for (const bool drops_gradients : {true, false, true}) {
      optimizer.zero_grad(drops_gradients);
      (net->weight * slopes * own_slope(world)).sum().backward();
      CHECK(net->weight.grad().data_ptr() == weight.gradient->tensor.data);
      CHECK(net->weight.grad().strides() == net->weight.strides());
      CHECK(net->weight.grad().allclose(slopes * mean_slope(world)));
      CHECK(!net->bias.grad().defined());
    }
  });
}

TEST_CASE("BatchNorm's buffers follow the first rank, unless they are to be left alone") {
  test::on_every_world([](test::world_type& world) {
    for (const bool broadcasts : {true, false}) {
      torch::nn::BatchNorm1d net(2);
      net->to(test::device_of(world));
      net->running_mean.fill_(10 + world.rank());
      const as::data_parallel parallel(net, world, {.overlap = false, .broadcasts_buffers = broadcasts});
      CHECK(value_of(net->running_mean[1]) == 10);
      net(at::full({3, 2}, own_slope(world), test::device_of(world))).sum().backward();
      CHECK(value_of(net->running_mean[1]) == doctest::Approx(9 + 0.1 * (broadcasts ? 1 : own_slope(world))));
      CHECK(value_of(net->num_batches_tracked) == 1);
    }
  });
}

TEST_CASE("weights that are loaded after wrapping are the ones that are trained, and outlive the wrapper") {
  test::on_every_world([](test::world_type& world) {
    const auto net = std::make_shared<test::two_weights>(test::device_of(world));
    std::stringstream file;
    net->a.data().fill_(100 + world.rank());
    torch::save(net, file);
    net->a.data().fill_(0);
    {
      as::data_parallel parallel(net, world);
      as::module_optimizer optimizer(parallel, as::sgd{.lr = 1});
      torch::load(net, file);
      parallel.broadcast();
      net->b.set_data(at::full_like(net->b, 50));
      ((net->a + net->b) * own_slope(world)).backward();
      optimizer.step();
      CHECK(!net->a.grad().defined());
    }
    CHECK(value_of(net->a) == 100 - mean_slope(world));
    CHECK(value_of(net->b) == 50 - mean_slope(world));
    (net->a * own_slope(world)).backward();
    CHECK(value_of(net->a.grad()) == own_slope(world));
  });
}

TEST_CASE("our optimizers and libtorch's share a module, in any order of steps") {
  test::on_every_world([](test::world_type& world) {
    test::two_weights net(test::device_of(world), at::kBFloat16);
    as::data_parallel parallel(net, world);
    const auto backward = [&] {
      net.zero_grad();
      ((net.a + net.b) * own_slope(world)).backward();
    };
    torch::optim::SGD theirs({net.b}, 1);
    as::module_optimizer for_a(parallel, as::sgd{.lr = 1}, {.name = "a", .parameters = {"a"}});
    backward();
    for_a.step();
    theirs.step();

    as::module_optimizer for_b(parallel, as::sgd{.lr = 1}, {.name = "b", .parameters = {"b"}});
    backward();
    CHECK(value_of(net.a.grad()) == own_slope(world));
    parallel.allreduce_gradients();
    CHECK(value_of(net.a.grad()) == mean_slope(world));
    for_a.step();
    backward(); // after the reduction that for_b has yet to see
    for_b.step();
    CHECK(value_of(net.a) == 1 - 2 * mean_slope(world));
    CHECK(value_of(net.b) == 1 - 2 * mean_slope(world));
  });
}

TEST_CASE("sample counts and task weights apply to the means that backward takes") {
  test::on_ranks(2, [](test::world_type& world) {
    const as::topology topo(world, as::by_key<test::task>(world.rank()));
    for (const bool overlaps : {false, true}) {
      test::two_weights net(test::device_of(world));
      as::data_parallel parallel(net, topo, {as::for_prefix<as::global>("a"), as::for_prefix<test::task>("b")},
                                 {.overlap = overlaps});
      parallel.model().set_sample_count(own_slope(world));
      ((net.a + net.b) * own_slope(world)).backward();
      CHECK(value_of(net.a.grad()) == 2.5);
      CHECK(value_of(net.b.grad()) == own_slope(world));

      as::weigh_tasks<test::task>(parallel.model(), world.rank() == 0 ? 3 : 1);
      net.zero_grad();
      ((net.a + net.b) * own_slope(world)).backward();
      CHECK(value_of(net.a.grad()) == 1.5);
      CHECK(value_of(net.b.grad()) == 0.75);
    }
  });
}

TEST_CASE("training goes on after a backward pass that failed, and autograd::grad reduces nothing") {
  test::on_every_world([](test::world_type& world) {
    for (const bool overlaps : {false, true}) {
      test::two_weights net(test::device_of(world));
      as::data_parallel parallel(net, world, {.bucket_bytes = 1, .overlap = overlaps});
      const auto backward = [&](bool fails) {
        net.zero_grad();
        const at::Tensor early = net.a * own_slope(world);
        early.register_hook([=](const at::Tensor& /*slope*/) { TORCH_CHECK(!fails, "out of memory"); });
        (early + net.b * own_slope(world)).backward();
      };
      backward(false);
      test::check_throws<std::exception>([&] { backward(true); }, {"out of memory"});
      if (overlaps && world.size() > 1) {
        parallel.skip_backward();
      }
      if (world.rank() == 0) {
        CHECK(value_of(torch::autograd::grad({net.a * 7}, {net.a}).front()) == 7);
      }
      backward(false);
      CHECK(value_of(net.a.grad()) == mean_slope(world));
      CHECK(value_of(net.b.grad()) == mean_slope(world));
      if (overlaps && world.size() > 1) {
        test::check_throws<std::exception>([&] { backward(true); }, {"out of memory"});
        test::check_throws<as::error>([&] { (net.a * 1).backward(); }, {"earlier backward", "skip_backward()"});
        parallel.skip_backward();
      }
    }
  });
}

TEST_CASE("a module that changes under its wrapper is refused, and can be wrapped anew") {
  test::on_every_world([](test::world_type& world) {
    test::two_weights net(test::device_of(world));
    net.b.set_requires_grad(false);
    {
      const as::data_parallel parallel(net, world);
      test::check_throws<as::error>([&] { as::data_parallel(net, world).broadcast(); }, {"\"a\"", "already wrapped"});
      net.b.set_requires_grad(true);
      test::check_throws<as::error>([&] { (net.b * 2).backward(); }, {"\"b\"", "was frozen"});
      net.to(at::kDouble);
      test::check_throws<as::error>([&] { (net.a * 2).backward(); }, {"\"a\"", "type, shape or device"});
    }
    const as::data_parallel parallel(net, world, {.overlap = false});
    net.zero_grad();
    (net.b * own_slope(world)).backward();
    CHECK(value_of(net.b.grad()) == mean_slope(world));
  });
}
