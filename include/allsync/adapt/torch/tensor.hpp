#pragma once

#include <allsync/tensor/element.hpp>
#include <allsync/tensor/error.hpp>
#include <allsync/tensor/view.hpp>

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <array>
#include <string>

namespace allsync {

template <>
struct element_traits<at::Half> {
  using type = float16;
};

template <>
struct element_traits<at::BFloat16> {
  using type = bfloat16;
};

namespace detail {

/// In the order of `dtype`.
inline constexpr std::array torch_types{at::kBool,     at::kChar,   at::kShort,  at::kInt,          at::kLong,
                                        at::kByte,     at::kUInt16, at::kUInt32, at::kUInt64,       at::kHalf,
                                        at::kBFloat16, at::kFloat,  at::kDouble, at::kComplexFloat, at::kComplexDouble};

/// The element type of a tensor whose memory we can work on. It throws for any other, and calls it `subject`.
inline dtype torch_dtype(const at::Tensor& source, std::string_view subject) {
  if (!source.defined() || source.layout() != at::kStrided || source.is_nested()) {
    throw error(text({"allsync: ", subject, source.defined() ? " is not a dense tensor" : " is undefined"}));
  }
  if (source.is_conj() || source.is_neg()) {
    throw error(text({"allsync: ", subject, " is a lazily conjugated or negated view; resolve it first"}));
  }
  const auto* found = std::find(torch_types.begin(), torch_types.end(), source.scalar_type());
  if (found == torch_types.end()) {
    throw error(
        text({"allsync: ", subject, " holds ", c10::toString(source.scalar_type()), ", which is not supported"}));
  }
  return static_cast<dtype>(found - torch_types.begin());
}

template <class T, class Space>
tensor_view<T, Space, layout_strided> torch_view(const at::Tensor& source) {
  constexpr bool on_host = std::same_as<Space, host_space>;
  if (const dtype type = torch_dtype(source, "the tensor"); type != dtype_of<T>) {
    throw error(text({"allsync: the tensor holds ", name_of(type), ", not ", name_of(dtype_of<T>)}));
  }
  if (!(on_host ? source.is_cpu() : source.is_cuda())) {
    throw error(
        text({"allsync: the tensor is on ", source.device().str(), ", not on ", on_host ? "the CPU" : "a GPU"}));
  }
  return {static_cast<T*>(source.data_ptr()), source.sizes(), {source.strides()}};
}

} // namespace detail

/// A view of a libtorch tensor on the CPU, which must outlive it. It throws unless the tensor holds `T`.
template <element T>
auto view(const at::Tensor& source) {
  return detail::torch_view<T, host_space>(source);
}

/// The same on a GPU.
template <element T>
auto device_view(const at::Tensor& source) {
  return detail::torch_view<T, device_space>(source);
}

} // namespace allsync
