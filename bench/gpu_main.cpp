// Times allsync on GPUs, with one MPI rank for each.
#include "gpu.hpp"
#include "options.hpp"

#include <allsync/mpi.hpp>

#include <cstdio>
#include <exception>

namespace as = allsync;

int main(int argc, char** argv) try {
  const bench::options chosen = bench::parse_options(argc, argv, {"host_time", "allreduce", "packing", "step"});
  const as::mpi::environment environment(argc, argv);
  const as::mpi::communicator world = as::mpi::world();
  as::nccl::select_gpu(world.local_rank());
  const as::nccl::owned_stream stream = as::nccl::make_stream();
  cudaDeviceProp gpu{};
  as::nccl::check(cudaGetDeviceProperties(&gpu, as::nccl::current_gpu()), "cudaGetDeviceProperties");
  const std::string setting = as::detail::text({gpu.name, ", NCCL ", NCCL_MAJOR, ".", NCCL_MINOR, ".", NCCL_PATCH});
  bench::gpu_session current{{world, stream.get()}, {world.rank(), world.size(), setting}, as::seconds(chosen.seconds)};
  const bool shares_gpus = as::allreduce_value(world, world.local_rank() >= as::nccl::gpu_count(), as::logical_or);

  for (const std::string& table : chosen.tables) {
    const bool is_meaningless =
        (table != "host_time" && shares_gpus) || (table != "packing" && table != "step" && world.size() == 1);
    if (is_meaningless) {
      std::printf("# %s is left out: %s\n", table.c_str(), shares_gpus ? "ranks share a GPU" : "it needs two ranks");
    } else if (table == "host_time") {
      bench::time_host_overhead(current);
    } else if (table == "allreduce") {
      std::for_each(chosen.sizes.begin(), chosen.sizes.end(),
                    [&](std::size_t bytes) { bench::time_gpu_allreduce(current, bytes); });
    } else {
      std::for_each(chosen.models.begin(), chosen.models.end(), [&](const auto& model) {
        (table == "step" ? bench::time_gpu_step : bench::time_packing)(current, model);
      });
    }
  }
  current.results.save(chosen.json_path);
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return 1;
}
