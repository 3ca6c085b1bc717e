// A data-parallel CUDA trainer that keeps all its bfloat16 parameters in one flat buffer, and their float32 gradients
// in another. allsync reduces the slices where they lie, and keeps the float32 master weights.
//   torchrun --nproc-per-node 8 --no-python flat_bfloat16
#include "digits/gpu.cuh"
#include "digits/network.hpp"

#include <cstdio>
#include <cstdlib>
#include <exception>

namespace as = allsync;

int main() try {
  const auto world = as::nccl::world(as::nccl::id_file("flat_bfloat16.nccl-id"));
  const as::nccl::owned_stream stream = as::nccl::make_stream();
  const as::nccl::communicator gpus(world, stream.get());

  constexpr std::array widths{digits::pixels, digits::backbone_width, digits::neck_width, 10};
  std::array<int, 4> offsets{};
  for (int i = 0; i < 3; ++i) {
    offsets[i + 1] = offsets[i] + widths[i + 1] * (widths[i] + 1);
  }
  const digits::gpu::buffer<as::bfloat16> weights(offsets.back());
  const digits::gpu::buffer<float> gradients(offsets.back());

  as::model model{as::topology(gpus)};
  std::array<digits::layer<as::bfloat16>, 3> layers{};
  for (int i = 0; i < 3; ++i) {
    layers[i] = {widths[i], widths[i + 1], i < 2, weights.data() + offsets[i], gradients.data() + offsets[i]};
    const as::extents shape{widths[i + 1], widths[i] + 1};
    model.parameter("layer" + std::to_string(i), as::shared<as::global>(as::device_view(layers[i].weights, shape)),
                    as::device_view(layers[i].weight_gradients, shape));
  }
  model.commit();
  digits::network net(digits::gpu{stream.get()}, layers);
  net.set_first_weights(gpus.rank());
  model.broadcast();

  as::optimizer optimizer(model, as::adamw{}, {.step = {.clip = as::clip_global_norm(1)}});
  const as::cosine_schedule schedule{.lr = 1e-2, .steps = 600};
  const digits::dataset data = digits::load_dataset();
  const int source = gpus.rank() * static_cast<int>(digits::tasks.size()); // every rank draws for the digit task
  for (int step = 0; step < schedule.steps; ++step) {
    net.forward_pass(digits::draw_batch(data, source, step));
    net.backward_pass();
    optimizer.rule().lr = schedule(step);
    const auto result = optimizer.step();
    if (gpus.rank() == 0 && (step + 1) % 100 == 0) { // only reading the result waits for the GPU
      std::printf("step %d: loss %.4f, gradient norm %.4f\n", step + 1, net.mean_score().loss, *result.norm());
    }
  }

  net.forward_pass(digits::held_out_batch(data, digits::tasks[0]));
  gpus.synchronize();
  if (gpus.rank() == 0) {
    std::printf("%sheld-out accuracy digit %.4f\n", to_string(model.plan()).c_str(), net.mean_score().is_right);
  }
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
