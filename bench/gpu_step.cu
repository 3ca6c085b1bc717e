// Scaling, global clipping and AdamW, beside a device-to-device copy that moves as many bytes as the step must: it
// reads the gradients for their norm, then reads four arrays and writes three.
#include "gpu.hpp"
#include "model_file.hpp"
#include "values.hpp"

void bench::time_gpu_step(gpu_session& current, const std::string& model) {
  const std::vector<parameter_spec> parameters = read_parameters(model);
  const std::size_t size = total_size(parameters);
  as::model trained{as::topology(current.gpus)};
  std::vector<as::library_tensor<float, float, as::nccl::communicator>> tensors;
  for (const parameter_spec& parameter : parameters) {
    tensors.push_back(as::parameter<as::global, float>(trained, parameter.name, {parameter.size}));
  }
  trained.commit();
  as::optimizer optimizer(trained, as::adamw{}, {.step = {.loss_scale = 1024, .clip = as::clip_global_norm(1e4)}});

  std::vector<float> values(size);
  fill(values, 0);
  auto source = current.ordinary_memory<float>(4 * size);
  auto target = current.ordinary_memory<float>(4 * size);
  for (std::size_t quarter = 0; quarter < 4; ++quarter) {
    current.copy(source.data() + quarter * size, values.data(), size * sizeof(float));
  }
  const auto prepare = [&] {
    for (const auto& tensor : tensors) {
      current.copy(tensor.gradient().data(), source.data(), tensor.gradient().size() * sizeof(float));
    }
    current.wait();
  };
  const auto copy = [&] {
    current.copy(target.data(), source.data(), source.size() * sizeof(float));
    current.wait();
  };
  const auto step = [&] {
    optimizer.step();
    current.wait();
  };
  const auto has_moved = [&](const auto& tensor) {
    return holds_adamw_steps(current.download(tensor.value().data(), tensor.value().size()),
                             static_cast<int>(optimizer.steps()));
  };
  current.results.add({"step", model, size * sizeof(float), 8,
                       current.race({{"cudaMemcpyAsync", prepare, copy,
                                      [&](int) { return current.download(target.data() + 3 * size, size) == values; }},
                                     {"step", prepare, step,
                                      [&](int) { return std::all_of(tensors.begin(), tensors.end(), has_moved); }}})});
}
