#pragma once

#include <allsync/engine/nccl/communicator.hpp>
#include <allsync/train/kernels.hpp>

#include <cstddef>

namespace allsync::detail {

template <class Work>
__global__ void __launch_bounds__(nccl::block_threads) for_each_kernel(std::size_t count, Work work) {
  if (const std::size_t index = std::size_t{blockIdx.x} * nccl::block_threads + threadIdx.x; index < count) {
    work(index);
  }
}

template <>
struct kernels<device_space> {
  template <class... Parameters, class... Arguments>
  static void launch(const nccl::communicator& comm, std::size_t blocks, void (*kernel)(Parameters...),
                     const Arguments&... arguments) {
    const nccl::on_gpu current(comm.device().index());
    nccl::launch_kernel(kernel, blocks, comm.stream(), arguments...);
  }

  template <class Work>
  static void for_each(const nccl::communicator& comm, std::size_t count, const Work& work) {
    launch(comm, divide_up(count, nccl::block_threads), for_each_kernel<Work>, count, work);
  }
};

} // namespace allsync::detail
