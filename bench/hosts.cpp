// What crosses a network. tools/two-hosts makes one.
#include "session.hpp"
#include "timed_model.hpp"
#include "values.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <thread>
#include <vector>

namespace bench {
namespace {

/// With the headers of TCP and IP.
double bytes_sent_by_this_host() {
  double bytes = 0;
  std::ifstream("/sys/class/net/link0/statistics/tx_bytes") >> bytes;
  return bytes;
}

std::vector<contender> network_contenders(const as::mpi::communicator& world, std::vector<float>& data) {
  const auto summing = [&](const char* name, double tolerance, std::function<void()> call) {
    const auto is_sum = [&, tolerance](int calls) {
      return holds_multiple(data, (world.size() + 1) / 2.0 * std::pow(world.size(), calls), tolerance * calls);
    };
    return contender{name, [&] { fill(data, world.rank()); }, std::move(call), is_sum};
  };
  const auto persistent =
      std::make_shared<as::request<as::mpi::communicator>>(as::persistent_allreduce(world, data, as::sum));
  return {summing("MPI_Allreduce", 1e-5,
                  [&] {
                    MPI_Allreduce(MPI_IN_PLACE, data.data(), static_cast<int>(data.size()), MPI_FLOAT, MPI_SUM,
                                  MPI_COMM_WORLD);
                  }),
          summing("lone call", 1e-5, [&] { as::allreduce(world, data, as::sum); }),
          summing("persistent", 1e-5, [=] { persistent->run(); }),
          summing("bfloat16 wire", 0x1p-7, [&] { as::allreduce(world, data, as::sum, as::wire<as::bfloat16>); })};
}

double seconds_for(const as::mpi::communicator& world, const std::function<void()>& work) {
  std::vector<double> samples;
  for (int round = 0; round < 3; ++round) {
    as::barrier(world);
    const auto start = std::chrono::steady_clock::now();
    work();
    samples.push_back(
        as::allreduce_value(world, as::seconds(std::chrono::steady_clock::now() - start).count(), as::max));
  }
  return median(samples);
}

} // namespace

void time_network(session& current, std::size_t bytes) {
  std::vector<float> data(bytes / sizeof(float));
  current.results.add(
      {"network", "float32", bytes, allreduce_bus_factor(current.world.size()),
       race(current.world, network_contenders(current.world, data), bytes <= (64 << 10) ? 16 : 1, current.budget)});
}

/// Between two hosts, an allreduce must send the tensor once each way.
void count_link_bytes(session& current, std::size_t bytes) {
  std::vector<float> data(bytes / sizeof(float));
  for (const contender& entrant : network_contenders(current.world, data)) {
    entrant.run();
    as::barrier(current.world);
    const double before = bytes_sent_by_this_host();
    as::barrier(current.world);
    entrant.run();
    as::barrier(current.world);
    const double most = as::allreduce_value(current.world, bytes_sent_by_this_host() - before, as::max);
    if (current.world.rank() == 0) {
      std::printf("%10zu B, %-14s a host sent %.4f times the tensor\n", bytes, (entrant.name + ":").c_str(),
                  most / static_cast<double>(bytes));
    }
  }
}

/// The backward pass lasts as long as the step does without one, and sleeps, as a thread that drives an accelerator
/// does.
void time_overlap(session& current, const std::string& model) {
  const std::vector<parameter_spec> parameters = read_parameters(model);
  for (const as::wire_format wire : {as::wire_format{}, as::wire<as::bfloat16>}) {
    timed_model timed(current.world, parameters, memory::library, {.wire = wire});
    std::for_each(timed.gradients.begin(), timed.gradients.end(),
                  [&](auto gradient) { fill(gradient, current.world.rank()); });
    as::optimizer optimizer(timed.model, as::adamw{}, {.overlap = true});
    const double step = seconds_for(current.world, [&] { optimizer.step(); });
    const double both = seconds_for(current.world, [&] {
      auto due = std::chrono::steady_clock::now() + as::seconds(0);
      for (std::size_t index = parameters.size(); index-- > 0;) {
        due += as::seconds(step * static_cast<double>(parameters[index].size) /
                           static_cast<double>(total_size(parameters)));
        std::this_thread::sleep_until(due);
        timed.model.mark_ready({index});
      }
      optimizer.step();
    });
    if (current.world.rank() == 0) {
      std::printf("%s, %s wire: the step alone %.0f ms; with a backward pass of that length %.0f ms; hidden %.0f%%\n",
                  model.c_str(), wire.type ? "bfloat16" : "float32", step * 1e3, both * 1e3,
                  100 * (2 * step - both) / step);
    }
  }
}

} // namespace bench
