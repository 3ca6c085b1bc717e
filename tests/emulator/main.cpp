// The GPU suite on the emulator, with threads as ranks, and the watchdog's cases.
#include "../support/buffer.hpp"
#include "../support/streams.hpp"

#include <latch>

using namespace std::chrono_literals;

namespace {

void on_gpus(int ranks, const std::function<void(test::world_type&)>& body) {
  as::threads::run(ranks, [&](auto& world) {
    INFO("rank " << world.rank() << " of " << ranks);
    world.set_timeout(60s);
    as::nccl::select_gpu(world.local_rank());
    const as::nccl::owned_stream stream = as::nccl::make_stream();
    test::world_type gpus(world, stream.get());
    body(gpus);
    as::nccl::check(cudaStreamSynchronize(stream.get()), "cudaStreamSynchronize");
  });
}

} // namespace

std::optional<test::world_type> test::first_ranks(const world_type& world, int ranks) {
  return world.split(world.rank() < ranks ? 0 : -1);
}

void test::on_every_world(const std::function<void(world_type&)>& body) {
  for (const int ranks : {1, 2, 4}) {
    on_gpus(ranks, body);
  }
}

TEST_CASE("the watchdog frees a rank whose peer's stream never reaches the call") {
  for (const bool is_replayed : {false, true}) {
    std::latch freed(1);
    on_gpus(2, [&](test::world_type& gpus) {
      test::buffer<float> data(gpus, {1});
      const auto reduce = [&] { as::allreduce(gpus, data, as::sum); };
      const test::graph step(gpus.stream(), reduce);
      if (gpus.rank() == 1) {
        const test::gate closed(gpus.stream());
        is_replayed ? step.replay() : reduce();
        freed.wait();
        return;
      }
      is_replayed ? step.replay() : reduce();
      gpus.set_timeout(300ms);
      CHECK(cudaStreamSynchronize(gpus.stream()) == cudaSuccess);
      test::check_throws<as::timeout_error>([&] { gpus.synchronize(); },
                                            {"allreduce in the world", "300 ms on the GPU"});
      test::check_throws<as::error>(reduce, {"spent"});
      freed.count_down();
    });
  }
}

TEST_CASE("the watchdog frees a rank whose peer has failed, long before the timeout") {
  on_gpus(2, [&](test::world_type& gpus) {
    test::buffer<float> data(gpus, {1});
    if (gpus.rank() == 1) {
      gpus.control().announce_failure("as if it had died");
      return;
    }
    as::allreduce(gpus, data, as::sum, as::direct);
    test::check_throws<as::peer_error>([&] { gpus.synchronize(); }, {"rank 1 died or failed"});
    test::check_throws<as::peer_error>([&] { as::allreduce(gpus, data, as::sum, as::direct); }, {"rank 1"});
  });
}

TEST_CASE("dropping a communicator after an error on the host frees the stream") {
  as::threads::run(2, [](auto& world) {
    as::nccl::select_gpu(world.local_rank());
    const as::nccl::owned_stream stream = as::nccl::make_stream();
    if (const test::world_type gpus(world, stream.get(), {.watchdog = false}); world.rank() == 0) {
      test::buffer<float> data(gpus, {1});
      as::allreduce(gpus, data, as::sum, as::direct);
      test::check_throws<as::peer_error>([&] { as::barrier(gpus); }, {"rank 1"});
    }
    CHECK(cudaStreamSynchronize(stream.get()) == cudaSuccess);
  });
}

TEST_CASE("a job starts without MPI, and NCCL carries its checks") {
  as::threads::run(3, [](auto& threads) {
    const auto share_id = [&](ncclUniqueId& id, const as::nccl::launch& /*place*/) {
      as::broadcast(threads, id.internal);
    };
    const auto world = as::nccl::world(share_id, 60s, {threads.rank(), threads.size(), threads.rank()});
    const auto apart = *world.split(0);
    apart.control().meet_in(nullptr); // as between hosts
    std::vector<int> data = test::ramp<int>(5000, apart.rank());
    as::allreduce(apart, data, as::sum);
    as::broadcast(apart, data);
    CHECK(data == test::ramp<int>(5000, 3, 3));
    test::check_throws([&] { as::broadcast(apart, data, as::root{apart.rank()}); }, {"the root"});
  });
}

TEST_CASE("two ranks on one GPU are told what to do") {
  test::check_throws<as::error>(
      [] { as::threads::run(2, [](auto& world) { const test::world_type gpus(world, nullptr); }); },
      {"ranks 0, 1 use the same GPU", "select_gpu"});
}

int main(int argc, char** argv) { return doctest::Context(argc, argv).run(); }
