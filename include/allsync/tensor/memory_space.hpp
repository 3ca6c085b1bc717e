#pragma once

#include <allsync/tensor/text.hpp>

#include <concepts>
#include <string>

namespace allsync {

struct host_space {};
struct device_space {};
/// Of a tensor whose type does not tell, such as a `cuda::std::mdspan`. It is taken to be in the engine's space.
struct any_space {};

template <class Space>
concept memory_space =
    std::same_as<Space, host_space> || std::same_as<Space, device_space> || std::same_as<Space, any_space>;

/// The CPU or one GPU.
class device {
public:
  static constexpr device cpu() { return {false, 0}; }
  static constexpr device cuda(int index) { return {true, index}; }

  constexpr bool is_cuda() const { return is_cuda_; }
  constexpr int index() const { return index_; }
  friend constexpr bool operator==(device, device) = default;

private:
  constexpr device(bool is_cuda, int index) : is_cuda_(is_cuda), index_(index) {}

  bool is_cuda_;
  int index_;
};

inline std::string to_string(device where) { return where.is_cuda() ? detail::text({"cuda:", where.index()}) : "cpu"; }

} // namespace allsync
