#include "../support/buffer.hpp"
#include "../support/streams.hpp"
#include "nccl_plain.hpp"

static_assert(as::communicator<as::nccl::communicator>);

namespace {

/// A model with a packed float bucket, a bucket in the library's memory, and one that needs our own reduction.
struct mixed_gpu_model {
  explicit mixed_gpu_model(const test::world_type& gpus)
      : world(gpus), model(as::topology(gpus, as::by_block<test::neck>(2))), values(gpus, test::values<float>(40000)),
        gradients(gpus, test::values<float>(40000)),
        half(as::parameter<test::neck, as::bfloat16>(model, "half", {5000})) {
    model.parameter("even", as::shared<as::global>(values.view(0, {10000}, {2})), gradients.view(0, {10000}, {2}));
    model.parameter("odd", as::shared<as::global>(values.view(1, {10000}, {2})), gradients.view(1, {10000}, {2}));
    model.parameter("rest", as::shared<as::global>(values.view(20000, {20000})), gradients.view(20000, {20000}));
    model.commit();
  }

  void set(int round) {
    gradients.write(test::ramp<float>(40000, round + world.rank() + 1));
    test::write(world, half.gradient(), test::values<as::bfloat16>(5000, as::bfloat16(static_cast<float>(round))));
  }

  void check_sums(int round) {
    const int ranks = world.size();
    CHECK(gradients.read() == test::ramp<float>(40000, round * ranks + test::triangle(ranks), ranks));
    CHECK(static_cast<float>(test::read(world, half.gradient()).back()) ==
          round * as::group<test::neck>(model.topology()).size());
  }

  test::world_type world;
  as::model<as::topology<test::world_type, test::neck>> model;
  test::buffer<float> values;
  test::buffer<float> gradients;
  as::library_tensor<as::bfloat16, as::bfloat16, test::world_type> half;
};

} // namespace

TEST_CASE("code from a plain compiler and from nvcc share a communicator") {
  test::on_every_world([](test::world_type& gpus) {
    test::buffer<float> data(gpus, test::ramp<float>(1001, 2 * gpus.rank()));
    test::mean_and_broadcast_without_nvcc(gpus, data.data(), 1001);
    as::allreduce(gpus, data, as::mean);
    CHECK(data.read().back() == doctest::Approx(1000 + gpus.size() - 1));
  });
}

TEST_CASE("a model's step is captured in a graph and replayed") {
  test::on_every_world([](test::world_type& gpus) {
    mixed_gpu_model mixed(gpus);
    const test::graph step(gpus.stream(), [&] { mixed.model.allreduce_gradients(as::sum); });
    for (int round = 1; round <= 3; ++round) {
      mixed.set(round);
      step.replay();
      mixed.check_sums(round);
    }
  });
}

TEST_CASE("an optimizer's step is captured, and its result read after each replay") {
  test::on_every_world([](test::world_type& gpus) {
    mixed_gpu_model mixed(gpus);
    as::optimizer optimizer(mixed.model, as::sgd{.lr = 1});
    optimizer.rule().momentum = 0.5;
    const test::graph refused(
        gpus.stream(), [&] { test::check_throws([&] { optimizer.step(); }, {"run one step before capturing"}); });
    optimizer.rule().momentum = 0;
    as::step_result<test::world_type> result;
    const test::graph step(gpus.stream(), [&] { result = optimizer.step(); });
    for (const bool is_finite : {true, false, true}) {
      mixed.gradients.write(test::values<float>(40000, is_finite || gpus.rank() > 0 ? 1 : INFINITY));
      step.replay();
      CHECK(result.was_skipped() == !is_finite);
    }
    CHECK(mixed.values.read() == test::values<float>(40000, -2));
  });
}

TEST_CASE("a guarded step returns while the stream is held back") {
  test::on_every_world([](test::world_type& gpus) {
    mixed_gpu_model mixed(gpus);
    as::optimizer optimizer(mixed.model, as::sgd{}, {.step = {.clip = as::clip_global_norm(1)}});
    optimizer.step();
    mixed.gradients.write(test::values<float>(40000, 1));
    test::gate closed(gpus.stream());
    const auto result = optimizer.step();
    CHECK(cudaStreamQuery(gpus.stream()) == cudaErrorNotReady);
    closed.open();
    CHECK(*result.norm() == doctest::Approx(200));
  });
}

TEST_CASE("two streams, one of them held back, fill one bucket") {
  const auto check = [](test::world_type& gpus, bool overlap) {
    as::model model{as::topology(gpus)};
    const auto early = as::parameter<as::global, float>(model, "early", {1000});
    const auto late = as::parameter<as::global, float>(model, "late", {1000});
    model.commit();
    as::optimizer optimizer(model, as::sgd{.lr = 1}, {.overlap = overlap});
    optimizer.step();
    test::buffer<float> source(gpus, test::values<float>(1000, gpus.size() == 1 ? 2 : gpus.rank() == 0 ? 1 : 3));
    const auto fill = [&](const auto& parameter, const as::nccl::owned_stream& on) {
      REQUIRE(cudaMemcpyAsync(parameter.gradient().data(), source.data(), 1000 * sizeof(float), cudaMemcpyDefault,
                              on.get()) == cudaSuccess);
      model.mark_ready(parameter, on.get());
    };
    const as::nccl::owned_stream slow = as::nccl::make_stream();
    const as::nccl::owned_stream fast = as::nccl::make_stream();
    test::gate closed(slow.get());
    fill(late, slow);
    fill(early, fast);
    optimizer.step();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    closed.open();
    CHECK(test::read(gpus, early.value()) == test::values<float>(1000, -2));
    CHECK(test::read(gpus, late.value()) == test::values<float>(1000, -2));
  };
  for (const int ranks : {1, 2}) {
    test::on_ranks(ranks, [&](test::world_type& gpus) {
      check(gpus, true);
      check(gpus, false);
    });
  }
}

TEST_CASE("calls return while the stream is held back") {
  test::on_every_world([](test::world_type& gpus) {
    mixed_gpu_model mixed(gpus);
    mixed.model.allreduce_gradients(as::sum); // NCCL connects, and CUDA loads kernels, at the first use
    mixed.set(2);
    test::gate closed(gpus.stream());
    mixed.model.allreduce_gradients(as::sum);
    CHECK(cudaStreamQuery(gpus.stream()) == cudaErrorNotReady);
    closed.open();
    mixed.check_sums(2);
  });
}

TEST_CASE("NCCL's call is the only kernel, plus one each way for a bucket that needs packing") {
  test::on_ranks(2, [](test::world_type& gpus) {
    test::buffer<float> data(gpus, test::values<float>(4000));
    const auto kernels_for = [&](int gap, std::string_view path) {
      as::model model{as::topology(gpus)};
      for (int i = 0; i < 10; ++i) {
        model.buffer(std::to_string(i), as::shared<as::global>(data.view(std::ptrdiff_t{i} * (100 + gap), {100})));
      }
      model.commit();
      CHECK(model.plan().buckets.at(0).path == path);
      const test::graph step(gpus.stream(), [&] { model.allreduce_buffers(as::mean); });
      CHECK(step.count(cudaGraphNodeTypeMemcpy) == 0);
      return step.count(cudaGraphNodeTypeKernel);
    };
    CHECK(kernels_for(0, "NCCL, in place") == 1);
    CHECK(kernels_for(3, "NCCL, packed") == 3);
    CHECK(test::graph(gpus.stream(), [&] { as::allreduce(gpus, data, as::mean); }).count(cudaGraphNodeTypeKernel) == 1);
  });
}

TEST_CASE("the default 16-bit path sends a ring's bytes, and the native one is NCCL's own call") {
  test::on_every_world([](test::world_type& gpus) {
    for (const std::size_t count : {100001, 1 << 16, 40'000'003}) {
      test::buffer<as::float16> data(gpus, test::values<as::float16>(count, as::float16(3)));
      test::nccl_traffic() = {};
      as::allreduce(gpus, data, as::sum);
      CHECK(test::nccl_traffic().allreduces == 0);
      CHECK(test::nccl_traffic().bytes_sent <=
            1.05 * 2 * (gpus.size() - 1) / gpus.size() * count * sizeof(as::float16));
      CHECK((test::nccl_traffic().bytes_sent > 0) == (gpus.size() > 1));
      as::allreduce(gpus, data, as::sum, as::accumulate::native);
      CHECK(test::nccl_traffic().allreduces == 1);
      CHECK(data.read() == test::values<as::float16>(count, as::float16(3.0F * gpus.size() * gpus.size())));
    }
  });
}

TEST_CASE("a sparse gradient sends its distinct rows, whatever the size of the table") {
  test::on_ranks(2, [](test::world_type& gpus) {
    test::buffer<float> weights(gpus, test::values<float>(400000));
    as::model model{as::topology(gpus)};
    const auto table = as::sparse_parameter(model, "table", as::shared<as::global>(weights.view(0, {100000, 4})));
    model.commit();
    table.add_gradient(std::vector<std::int64_t>{7, 99999, 7}, weights.view(0, {3, 4}));
    test::nccl_traffic() = {};
    model.allreduce_gradients(as::mean);
    CHECK(test::nccl_traffic().bytes_sent == sizeof(float) * 2 * 4);
    const test::graph refused(gpus.stream(), [&] {
      test::check_throws([&] { model.allreduce_gradients(as::mean); }, {"cannot be captured"});
    });
  });
}

TEST_CASE("a host pointer in a device view is refused on every rank") {
  test::on_every_world([](test::world_type& gpus) {
    std::vector<float> on_host(4);
    test::buffer<float> on_gpu(gpus, on_host);
    const auto data = as::device_view(gpus.rank() == 0 ? on_host.data() : on_gpu.data(), {4});
    test::check_throws([&] { as::allreduce(gpus, data, as::sum); }, {"rank 0 refused", "host memory"});
    test::check_throws([&] { (void)as::persistent_allreduce(gpus, data, as::sum); }, {"rank 0 refused", "host memory"});
  });
}

TEST_CASE("library memory that all ranks have dropped is released") {
  test::on_every_world([](test::world_type& gpus) {
    std::size_t free = 0;
    std::size_t total = 0;
    REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
    const std::size_t each = as::allreduce_value(gpus, total, as::min) / 8 / gpus.size();
    for (int round = 0; round < 10; ++round) {
      CHECK(as::allocate<std::uint8_t>(gpus, each).size() == each);
    }
    test::check_throws<as::error>([&] { (void)as::allocate<std::uint8_t>(gpus, std::size_t{1} << 42); },
                                  {"ncclMemAlloc"});
  });
}

TEST_CASE("an ncclComm_t can be borrowed, with a host communicator or without") {
  test::on_every_world([](test::world_type& owner) {
    for (const auto& gpus : {test::world_type(as::on_host(owner), owner.native(), owner.stream()),
                             test::world_type(owner.native(), owner.stream())}) {
      CHECK(gpus.native() == owner.native());
      const as::topology topo(gpus, as::by_block<test::neck>(2));
      test::buffer<std::int16_t> data(gpus, {1, 2});
      as::allreduce(topo, as::shared<test::neck>(data), as::sum);
      as::allreduce(gpus, data, as::max);
      CHECK(data.read()[1] == 2 * std::min(gpus.size(), 2));
      if (gpus.size() > 1) {
        test::check_throws([&] { as::broadcast(gpus, data, as::root{gpus.rank()}); }, {"the root"});
      }
    }
  });
}
