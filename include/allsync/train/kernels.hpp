#pragma once

#include <allsync/tensor/memory_space.hpp>

#include <cstddef>

namespace allsync::detail {

/// How training's arithmetic runs in one memory space. `for_each(comm, count, work)` calls `work(index)` for each
/// index, in order with the communicator's calls. gpu_kernels.cuh has the device's.
template <memory_space Space>
struct kernels;

template <>
struct kernels<host_space> {
  template <class Work>
  static void for_each(const auto& /*comm*/, std::size_t count, const Work& work) {
    for (std::size_t index = 0; index < count; ++index) {
      work(index);
    }
  }
};

} // namespace allsync::detail
