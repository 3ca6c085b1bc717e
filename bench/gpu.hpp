#pragma once

#include "race.hpp"
#include "report.hpp"

#include <allsync/nccl.hpp>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace bench {

/// What the GPU benchmarks share.
struct gpu_session {
  as::nccl::communicator gpus;
  report results;
  as::seconds budget;

  timings race(const std::vector<contender>& contenders, int calls = 1) const {
    return bench::race(as::on_host(gpus), contenders, calls, budget);
  }

  template <class T>
  as::array<T, as::device_space> ordinary_memory(std::size_t count) const {
    return {gpus.allocate_local(count * sizeof(T)), {count}};
  }

  void copy(void* to, const void* from, std::size_t bytes) const {
    as::nccl::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpus.stream()), "cudaMemcpyAsync");
  }

  /// Only the stream, so that every contender pays the same for it.
  void wait() const { as::nccl::check(cudaStreamSynchronize(gpus.stream()), "cudaStreamSynchronize"); }

  template <class T>
  std::vector<float> download(const T* data, std::size_t count) const {
    std::vector<T> values(count);
    copy(values.data(), data, count * sizeof(T));
    gpus.synchronize();
    std::vector<float> floats(count);
    std::transform(values.begin(), values.end(), floats.begin(), [](T value) { return static_cast<float>(value); });
    return floats;
  }
};

// Each adds one row.
void time_host_overhead(gpu_session& current);
void time_gpu_allreduce(gpu_session& current, std::size_t bytes);
void time_packing(gpu_session& current, const std::string& model);
void time_gpu_step(gpu_session& current, const std::string& model);

} // namespace bench
