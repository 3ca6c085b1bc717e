#pragma once

#include <allsync/engine/communicator.hpp>

#include <c10/core/Device.h>
#include <c10/core/DeviceGuard.h>

namespace allsync::detail {

/// Tells which stream libtorch is using on this thread.
template <memory_space Space>
struct torch_streams {
  static_assert(std::same_as<Space, host_space>,
                "allsync: for modules on GPUs, include <allsync/adapt/torch_cuda.hpp>.");
};

/// Orders libtorch's work and a communicator's, whichever streams they use.
template <communicator Communicator>
class torch_junction {
public:
  using stream_type = typename Communicator::stream_type;

  explicit torch_junction(const Communicator& comm)
      : device_(comm.device().is_cuda() ? at::Device(at::kCUDA, static_cast<c10::DeviceIndex>(comm.device().index()))
                                        : at::Device(at::kCPU)),
        ours_(comm.stream()), marker_(comm) {}

  const at::Device& device() const { return device_; }

  stream_type torch_stream() const {
    if constexpr (Communicator::is_stream_ordered) {
      return torch_streams<typename Communicator::space_type>::current(device_);
    } else {
      return {};
    }
  }

  /// What `work` enqueues on the communicator comes after libtorch's work so far, and before its later work.
  template <class Work>
  void in_order(const Work& work) {
    const c10::DeviceGuard current(device_); // the default stream is the current device's
    order(torch_stream(), ours_);
    work();
    order(ours_, torch_stream());
  }

private:
  void order([[maybe_unused]] stream_type first, [[maybe_unused]] stream_type second) {
    if constexpr (Communicator::is_stream_ordered) {
      if (first != second) {
        marker_.place(first);
        marker_.hold_back(second);
      }
    }
  }

  at::Device device_;
  stream_type ours_;
  typename Communicator::marker marker_;
};

} // namespace allsync::detail
