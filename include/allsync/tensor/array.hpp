#pragma once

#include <allsync/tensor/concepts.hpp>
#include <allsync/tensor/view.hpp>

#include <cstddef>
#include <memory>
#include <utility>

namespace allsync {

/// A contiguous tensor that owns its memory, which came from an engine. Destroying it is not collective.
template <class T, memory_space Space = host_space>
class array {
  static constexpr bool on_host = std::same_as<Space, host_space>;

public:
  using value_type = T;

  array() = default;
  array(std::shared_ptr<std::byte> memory, const extents& shape) : memory_(std::move(memory)), shape_(shape) {}
  array(const array&) = delete;
  array(array&& other) noexcept : memory_(std::move(other.memory_)), shape_(std::exchange(other.shape_, {0})) {}
  array& operator=(const array&) = delete;
  array& operator=(array&& other) noexcept {
    memory_ = std::move(other.memory_);
    shape_ = std::exchange(other.shape_, {0});
    return *this;
  }
  ~array() = default;

  T* data() { return reinterpret_cast<T*>(memory_.get()); }
  const T* data() const { return reinterpret_cast<const T*>(memory_.get()); }
  const extents& shape() const { return shape_; }
  std::size_t size() const { return shape_.product(); }
  bool empty() const { return size() == 0; }

  tensor_view<T, Space> view() { return {data(), shape_}; }
  tensor_view<const T, Space> view() const { return {data(), shape_}; }

  // clang-format off
  T* begin() requires on_host { return data(); }
  T* end() requires on_host { return data() + size(); }
  T& operator[](std::size_t index) requires on_host { return data()[index]; }
  const T* begin() const requires on_host { return data(); }
  const T* end() const requires on_host { return data() + size(); }
  const T& operator[](std::size_t index) const requires on_host { return data()[index]; }
  // clang-format on

private:
  std::shared_ptr<std::byte> memory_;
  extents shape_{0};
};

template <class T, class Space>
struct tensor_traits<array<T, Space>> {
  static auto view(auto& source) { return source.view(); }
};

} // namespace allsync
