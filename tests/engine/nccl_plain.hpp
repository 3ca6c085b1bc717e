#pragma once

#include <allsync/nccl.hpp>

#include <cstddef>

// Built by the plain C++ compiler, and linked with objects from nvcc.
namespace test {

void mean_and_broadcast_without_nvcc(const allsync::nccl::communicator& gpus, float* data, int count);

/// What has been asked of NCCL. The linker routes its calls through here.
struct traffic {
  int allreduces = 0;
  std::size_t bytes_sent = 0; ///< By point-to-point calls and allgathers.
};
traffic& nccl_traffic();

} // namespace test
