#pragma once

// Views of DLPack tensors, and DLPack tensors of ours. It works with DLPack 0.6 and later, and 1.x.

#include <allsync/tensor/concepts.hpp>
#include <allsync/tensor/error.hpp>
#include <allsync/tensor/flaw.hpp>

#include <dlpack/dlpack.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

namespace allsync {
namespace detail {

template <element T>
constexpr DLDataType dlpack_type() {
  using type = canonical_t<T>;
  constexpr int bool_code = 6; // kDLBool, since 0.8
  constexpr int code = std::same_as<type, bool>       ? bool_code
                       : std::same_as<type, bfloat16> ? kDLBfloat
                       : real_element<type>           ? kDLFloat
                       : complex_element<type>        ? kDLComplex
                       : std::is_signed_v<type>       ? kDLInt
                                                      : kDLUInt;
  return {code, 8 * sizeof(T), 1};
}

[[noreturn, gnu::cold]] inline void refuse_dlpack(std::string_view why) {
  throw error(text({"allsync: the DLPack tensor ", why}));
}

/// Row-major strides. Unsigned, so that a shape that will be refused as too large does not overflow here.
inline extents dense_strides(const extents& shape) {
  extents strides = shape;
  std::uint64_t stride = 1;
  for (std::size_t axis = shape.rank(); axis-- > 0; stride *= static_cast<std::uint64_t>(shape[axis])) {
    strides[axis] = static_cast<std::int64_t>(stride);
  }
  return strides;
}

} // namespace detail

/// What a DLPack tensor holds. Throws if that is none of our element types.
inline dtype element_type_of(const DLTensor& source) {
  const auto known = []<class... Types>(detail::type_list<Types...>) {
    return std::array{detail::dlpack_type<Types>()...};
  }(detail::element_types{});
  for (std::size_t index = 0; index < known.size(); ++index) {
    if (known[index].code == source.dtype.code && known[index].bits == source.dtype.bits && source.dtype.lanes == 1) {
      return static_cast<dtype>(index);
    }
  }
  detail::refuse_dlpack(detail::text({"has the type code ", source.dtype.code, " with ", source.dtype.bits,
                                      " bits and ", source.dtype.lanes, " lanes, which is not supported"}));
}

namespace detail {

template <class T, class Space>
tensor_view<T, Space, layout_strided> dlpack_view(const DLTensor& source) {
  constexpr bool on_host = std::same_as<Space, host_space>;
  const DLDeviceType where = source.device.device_type;
  if (where != kDLCUDAManaged && where != kDLCUDAHost && where != (on_host ? kDLCPU : kDLCUDA)) {
    refuse_dlpack(text(
        {"has the device type ", static_cast<int>(where), ", which is not ", on_host ? "host" : "CUDA", " memory"}));
  }
  if (const dtype type = element_type_of(source); type != dtype_of<T>) {
    refuse_dlpack(text({"holds ", name_of(type), ", not ", name_of(dtype_of<T>)}));
  }
  const auto rank = static_cast<std::size_t>(source.ndim);
  if (rank > extents::max_rank || (rank > 0 && source.shape == nullptr)) {
    refuse_dlpack(
        text({"has ", source.ndim, " dimensions", rank > extents::max_rank ? "; the limit is 8" : ", but no shape"}));
  }
  std::byte* const data = source.data == nullptr ? nullptr : static_cast<std::byte*>(source.data) + source.byte_offset;
  if (reinterpret_cast<std::uintptr_t>(data) % alignof(T) != 0) {
    refuse_dlpack("is not aligned for its type");
  }
  const extents shape(std::span(source.shape, rank));
  return {reinterpret_cast<T*>(data),
          shape,
          {source.strides == nullptr ? dense_strides(shape) : extents(std::span(source.strides, rank))}};
}

template <class T, class Space>
auto dlpack_view(const DLManagedTensor& source) {
  return dlpack_view<T, Space>(source.dl_tensor);
}

#ifdef DLPACK_MAJOR_VERSION
template <class T, class Space>
auto dlpack_view(const DLManagedTensorVersioned& source) {
  if (source.version.major != DLPACK_MAJOR_VERSION) {
    refuse_dlpack(text({"has the major version ", source.version.major, ", not ", DLPACK_MAJOR_VERSION}));
  }
  if ((source.flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0 && !std::is_const_v<T>) {
    refuse_dlpack("is read-only, so its view needs const elements");
  }
  return dlpack_view<T, Space>(source.dl_tensor);
}
#endif

template <class Source>
concept dlpack_tensor = requires(const Source& source) { detail::dlpack_view<const float, host_space>(source); };

/// Owns a managed tensor, its shape and strides, and `Tensor` unless that is a reference.
template <class Managed, class Tensor>
struct dlpack_export {
  Tensor source;
  extents shape{};
  extents strides{};
  Managed managed{}; // NOLINT(bugprone-invalid-enum-default-initialization): `make` fills it in

  static Managed* make(Tensor&& source, device where) {
    require_tensor<Tensor>();
    using view_type = view_t<Tensor>;
    if (std::same_as<typename view_type::space_type, host_space>
            ? where.is_cuda()
            : std::same_as<typename view_type::space_type, device_space> && !where.is_cuda()) {
      throw error(text({"allsync: the tensor is not on ", to_string(where), "; give to_dlpack its device"}));
    }
    if (const char* flaw = flaw_in(view_of(source))) {
      throw error(text({"allsync: to_dlpack: ", flaw}));
    }
    auto* const self = new dlpack_export{std::forward<Tensor>(source)};
    const view_type all = view_of(self->source); // moving an array moves its elements
    self->shape = all.shape();
    if constexpr (view_type::is_always_contiguous) {
      self->strides = dense_strides(all.shape());
    } else {
      self->strides = all.strides();
    }
    self->managed.dl_tensor = {const_cast<typename view_type::value_type*>(all.data()),
                               {where.is_cuda() ? kDLCUDA : kDLCPU, where.index()},
                               static_cast<int>(all.shape().rank()),
                               dlpack_type<typename view_type::value_type>(),
                               &self->shape[0],
                               &self->strides[0],
                               0};
    self->managed.manager_ctx = self;
    self->managed.deleter = [](Managed* done) { delete static_cast<dlpack_export*>(done->manager_ctx); };
    return &self->managed;
  }
};

} // namespace detail

/// A view of a `DLTensor`, or of a managed one, in host memory. It throws unless the tensor holds `T`.
template <element T, detail::dlpack_tensor Source>
auto view(const Source& source) {
  return detail::dlpack_view<T, host_space>(source);
}

/// The same in GPU memory.
template <element T, detail::dlpack_tensor Source>
auto device_view(const Source& source) {
  return detail::dlpack_view<T, device_space>(source);
}

/// Hands a tensor to a consumer, which calls the deleter. A temporary is moved into the result; anything else must
/// outlive it.
template <class Tensor>
[[nodiscard]] DLManagedTensor* to_dlpack(Tensor&& source, device where = device::cpu()) {
  static_assert(!std::is_const_v<typename view_t<Tensor>::element_type>,
                "allsync: only to_dlpack_versioned, with DLPack 1.x, can tell a consumer that a tensor is read-only.");
  return detail::dlpack_export<DLManagedTensor, Tensor>::make(std::forward<Tensor>(source), where);
}

#ifdef DLPACK_MAJOR_VERSION
template <class Tensor>
[[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned(Tensor&& source, device where = device::cpu()) {
  auto* const made = detail::dlpack_export<DLManagedTensorVersioned, Tensor>::make(std::forward<Tensor>(source), where);
  made->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  made->flags = std::is_const_v<typename view_t<Tensor>::element_type> ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return made;
}
#endif

} // namespace allsync
