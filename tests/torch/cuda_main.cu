// The wrapper's suite on CUDA tensors, and a case for its streams.
#include <allsync/adapt/torch_cuda.hpp>

#include "gradient_test.cpp"
#include "sharing_test.cpp"
#include "training_test.cpp"

#include <allsync/mpi.hpp>

#include <c10/cuda/CUDAGuard.h>

#include <cstdlib>

namespace {

test::world_type* gpus = nullptr;

__global__ void dawdle_kernel() {
  for (int millisecond = 0; millisecond < 30; ++millisecond) {
    __nanosleep(1000000);
  }
}

void dawdle(cudaStream_t stream) { dawdle_kernel<<<1, 1, 0, stream>>>(); }

} // namespace

std::optional<test::world_type> test::first_ranks(const world_type& world, int ranks) {
  return world.split(world.rank() < ranks ? 0 : -1);
}

void test::on_every_world(const std::function<void(world_type&)>& body) {
  INFO("rank " << gpus->rank() << " of " << gpus->size());
  body(*gpus);
  gpus->synchronize();
  as::barrier(*gpus);
}

TEST_CASE("libtorch's streams and the communicator's wait for each other, however late each is") {
  const as::nccl::owned_stream own = as::nccl::make_stream();
  const test::world_type world(as::mpi::world(), own.get());
  const c10::cuda::CUDAStreamGuard on_side_stream(c10::cuda::getStreamFromPool());
  for (const int mode : {0, 1, 2, 3}) {
    INFO("mode " << mode);
    const bool overlaps = mode % 2 == 1;
    test::two_weights net(test::device_of(world));
    as::data_parallel parallel(net, world, {.overlap = overlaps});
    const auto train = [&](auto optimizer) {
      for (int step = 1; step <= 3; ++step) {
        optimizer.zero_grad();
        const at::Tensor scaled = net.a * (step * own_slope(world));
        scaled.register_hook([](const at::Tensor& /*slope*/) { dawdle(c10::cuda::getCurrentCUDAStream()); });
        if (step == 3) {
          dawdle(own.get());
          dawdle(own.get());
        }
        scaled.backward();
        optimizer.step();
      }
    };
    mode < 2 ? train(torch::optim::SGD(net.parameters(), 1))
             : train(as::module_optimizer(parallel, as::sgd{.lr = 1}, {.overlap = overlaps}));
    CHECK(value_of(net.a) == 1 - 6 * mean_slope(world));
    CHECK(value_of(net.b) == 1);
  }
  world.synchronize();
}

int main(int argc, char** argv) try {
  const as::mpi::environment environment(argc, argv);
  const as::mpi::communicator world = as::mpi::world();
  world.set_timeout(std::chrono::seconds(60));
  as::nccl::select_gpu(world.local_rank());
  at::globalContext().setUserEnabledCuDNN(false); // loading it takes longer than all the cases
  test::world_type communicator(world, c10::cuda::getCurrentCUDAStream());
  gpus = &communicator;
  doctest::Context context(argc, argv);
  context.setOption("minimal", world.rank() != 0);
  return context.run();
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
