#pragma once

#include <allsync/tensor/concepts.hpp>

#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/universal_vector.h>

#include <type_traits>

// Makes Thrust's vectors tensors.
namespace allsync {
namespace detail {

template <memory_space Space>
struct thrust_traits {
  static auto view(auto& source) {
    auto* const data = thrust::raw_pointer_cast(source.data());
    return tensor_view<std::remove_pointer_t<decltype(data)>, Space>(data, {source.size()});
  }
};

} // namespace detail

template <class T, class Allocator>
struct tensor_traits<thrust::host_vector<T, Allocator>> : detail::thrust_traits<host_space> {};

template <class T, class Allocator>
struct tensor_traits<thrust::device_vector<T, Allocator>> : detail::thrust_traits<device_space> {};

template <class T>
struct tensor_traits<thrust::universal_vector<T>> : detail::thrust_traits<any_space> {};

} // namespace allsync
