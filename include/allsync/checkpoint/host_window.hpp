#pragma once

#include <allsync/engine/communicator.hpp>
#include <allsync/tensor/memory_space.hpp>
#include <allsync/tensor/tensor_ref.hpp>

#include <concepts>
#include <cstddef>
#include <span>
#include <vector>

namespace allsync::detail {

/// Shows one tensor at a time as packed bytes on the host: where it lies if it can, and otherwise in a buffer.
template <communicator Communicator>
class host_window {
public:
  explicit host_window(const Communicator& comm) : comm_(comm) {}

  std::span<std::byte> fetch(const tensor_ref& from) {
    std::byte* const bytes = place_for(from);
    if (bytes != from.data && from.size > 0) {
      comm_.download(from, bytes);
    }
    return {bytes, from.bytes()};
  }

  /// `produce(bytes)` gives the tensor's new contents.
  template <class Produce>
  void fill(const tensor_ref& to, const Produce& produce) {
    std::byte* const bytes = place_for(to);
    produce(std::span(bytes, to.bytes()));
    if (bytes != to.data && to.size > 0) {
      comm_.store(to, bytes);
    }
  }

private:
  std::byte* place_for(const tensor_ref& tensor) {
    if (std::same_as<typename Communicator::space_type, host_space> && tensor.is_contiguous()) {
      return tensor.data;
    }
    if (buffer_.size() < tensor.bytes()) {
      buffer_ = std::vector<std::byte>();
      buffer_.resize(tensor.bytes());
    }
    return buffer_.data();
  }

  const Communicator& comm_;
  std::vector<std::byte> buffer_;
};

} // namespace allsync::detail
