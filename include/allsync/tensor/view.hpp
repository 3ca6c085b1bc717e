#pragma once

#include <allsync/tensor/extents.hpp>
#include <allsync/tensor/memory_space.hpp>

#include <concepts>
#include <cstddef>
#include <type_traits>

namespace allsync {

/// Row-major, without gaps.
struct layout_contiguous {};

/// One stride for each dimension, in elements. Strides may be negative.
struct layout_strided {
  extents strides;
};

/// A tensor in memory that someone else owns.
template <class T, memory_space Space = host_space, class Layout = layout_contiguous>
class tensor_view {
public:
  using element_type = T;
  using value_type = std::remove_cv_t<T>;
  using space_type = Space;
  static constexpr bool is_always_contiguous = std::same_as<Layout, layout_contiguous>;

  constexpr tensor_view() = default;
  constexpr tensor_view(T* data, const extents& shape, const Layout& layout = {})
      : data_(data), shape_(shape), layout_(layout) {}

  template <class Mutable>
    requires std::same_as<const Mutable, T>
  constexpr tensor_view(const tensor_view<Mutable, Space, Layout>& other)
      : tensor_view(other.data(), other.shape(), other.layout()) {}

  template <std::same_as<any_space> Any>
  constexpr tensor_view(const tensor_view<T, Any, Layout>& other)
      : tensor_view(other.data(), other.shape(), other.layout()) {}

  constexpr T* data() const { return data_; }
  constexpr const extents& shape() const { return shape_; }
  constexpr const Layout& layout() const { return layout_; }
  constexpr std::size_t size() const { return shape_.product(); }
  constexpr bool empty() const { return size() == 0; }

  constexpr const extents& strides() const
    requires(!is_always_contiguous)
  {
    return layout_.strides;
  }

  static constexpr bool is_host_range = is_always_contiguous && std::same_as<Space, host_space>;

  constexpr T* begin() const
    requires is_host_range
  {
    return data_;
  }
  constexpr T* end() const
    requires is_host_range
  {
    return data_ + size();
  }
  constexpr T& operator[](std::size_t index) const
    requires is_host_range
  {
    return data_[index];
  }

private:
  T* data_ = nullptr;
  extents shape_{0};
  [[no_unique_address]] Layout layout_{};
};

/// A contiguous view of host memory; 0-d without a shape.
template <class T>
constexpr tensor_view<T> view(T* data, const extents& shape = {}) {
  return {data, shape};
}

template <class T>
constexpr tensor_view<T, host_space, layout_strided> view(T* data, const extents& shape, const extents& strides) {
  return {data, shape, {strides}};
}

/// A contiguous view of GPU memory; 0-d without a shape.
template <class T>
constexpr tensor_view<T, device_space> device_view(T* data, const extents& shape = {}) {
  return {data, shape};
}

template <class T>
constexpr tensor_view<T, device_space, layout_strided> device_view(T* data, const extents& shape,
                                                                   const extents& strides) {
  return {data, shape, {strides}};
}

} // namespace allsync
