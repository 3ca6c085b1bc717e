// Allreduce on GPUs beside NCCL's own call: the host's time to enqueue it, and the time until it is done.
#include "gpu.hpp"

#include <cmath>

namespace bench {
namespace {

/// Every rank holds ones, so each call multiplies them by the number of ranks.
template <class T>
contender summing(const gpu_session& current, const char* name, as::tensor_view<T, as::device_space> data,
                  std::function<void()> call) {
  const auto ones = std::make_shared<as::array<T, as::device_space>>(current.ordinary_memory<T>(data.size()));
  current.copy(ones->data(), std::vector<T>(data.size(), T(1.0F)).data(), data.size() * sizeof(T));
  const auto prepare = [&current, data, ones] {
    current.copy(data.data(), ones->data(), data.size() * sizeof(T));
    current.wait();
  };
  const auto is_right = [&current, data](int calls) {
    const double expected = std::pow(current.gpus.size(), calls);
    const std::vector<float> result = current.download(data.data(), data.size());
    return std::all_of(result.begin(), result.end(),
                       [&](float value) { return std::abs(value / expected - 1) < 1e-5; });
  };
  return {name, prepare, std::move(call), is_right};
}

} // namespace

void time_host_overhead(gpu_session& current) {
  const as::nccl::communicator& gpus = current.gpus;
  constexpr std::size_t count = 1024;
  auto memory = current.ordinary_memory<float>(count);
  const auto data = memory.view();
  as::model model{as::topology(gpus)};
  const auto gradient = as::parameter<as::global, float>(model, "w", {count});
  model.commit();
  ncclComm_t comm = gpus.native();
  cudaStream_t stream = gpus.stream();
  const auto raw = [=] {
    as::nccl::check(ncclAllReduce(data.data(), data.data(), count, ncclFloat, ncclSum, comm, stream), "ncclAllReduce");
  };
  current.results.add(
      {"host_time", "float32", count * sizeof(float), 0,
       current.race({summing(current, "ncclAllReduce", data, raw),
                     summing(current, "direct", data, [&] { as::allreduce(gpus, data, as::sum, as::direct); }),
                     summing(current, "model bucket", gradient.gradient(), [&] { model.allreduce_gradients(as::sum); }),
                     summing(current, "lone call", data, [&] { as::allreduce(gpus, data, as::sum); })},
                    16)});
}

void time_gpu_allreduce(gpu_session& current, std::size_t bytes) {
  const as::nccl::communicator& gpus = current.gpus;
  auto ordinary = current.ordinary_memory<float>(bytes / sizeof(float));
  auto library = as::allocate<float>(gpus, ordinary.size());
  auto halves = current.ordinary_memory<as::bfloat16>(2 * ordinary.size());
  const auto to_the_end = [&](const char* name, auto& data, auto... policy) {
    return summing(current, name, data.view(), [&, policy...] {
      as::allreduce(gpus, data, as::sum, policy...);
      current.wait();
    });
  };
  current.results.add(
      {"allreduce", "float32, bfloat16", bytes, allreduce_bus_factor(gpus.size()),
       current.race({to_the_end("NCCL's own call", ordinary, as::direct), to_the_end("ordinary", ordinary),
                     to_the_end("library", library), to_the_end("bfloat16", halves),
                     to_the_end("bfloat16, native", halves, as::accumulate::native)})});
}

} // namespace bench
