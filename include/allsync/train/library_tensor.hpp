#pragma once

#include <allsync/train/model.hpp>

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace allsync {

/// A model's tensor in the library's memory, which is zeroed at `commit` and reduced without copies. The handle keeps
/// that memory alive. `Gradient` is void for a buffer or a frozen parameter.
template <class T, class Gradient, communicator Communicator>
class library_tensor {
  using space = typename Communicator::space_type;

public:
  library_tensor(std::shared_ptr<detail::model_core<Communicator>> core, std::size_t index)
      : core_(std::move(core)), index_(index) {}

  operator parameter_id() const { return parameter_id{index_}; }
  const std::string& name() const { return entry().name; }
  const extents& shape() const { return entry().shape; }

  tensor_view<T, space> value() const { return view_of<T>(entry().value); }

  auto gradient() const {
    static_assert(!std::is_void_v<Gradient>, "allsync: a buffer or a frozen parameter has no gradient.");
    return view_of<Gradient>(*entry().gradient);
  }

private:
  const detail::entry& entry() const { return core_->entries()[index_]; }

  template <class Element>
  tensor_view<Element, space> view_of(const detail::storage& memory) const {
    core_->require_committed("a tensor in the library's memory");
    return {reinterpret_cast<Element*>(memory.tensor.data), shape()};
  }

  std::shared_ptr<detail::model_core<Communicator>> core_;
  std::size_t index_;
};

namespace detail {

template <class Scope, class T, class Gradient, class Topology>
auto add_library_tensor(model<Topology>& owner, std::string_view name, const extents& shape, bool is_buffer) {
  group<Scope>(owner.topology()); // throws if this rank stayed out
  entry& added = owner.core()->add(name, Topology::template index_of<Scope>(), shape);
  added.is_buffer = is_buffer;
  added.value = added.in_library_memory(dtype_of<T>);
  if constexpr (!std::is_void_v<Gradient>) {
    require_gradient_type<T, Gradient>();
    added.gradient = added.in_library_memory(dtype_of<Gradient>);
  }
  return library_tensor<T, Gradient, typename Topology::communicator_type>(owner.core(),
                                                                           owner.core()->entries().size() - 1);
}

} // namespace detail

template <class Scope, element T, element Gradient = T, class Topology>
auto parameter(model<Topology>& owner, std::string_view name, const extents& shape) {
  return detail::add_library_tensor<Scope, T, Gradient>(owner, name, shape, false);
}

template <class Scope, element T, class Topology>
auto parameter(model<Topology>& owner, std::string_view name, const extents& shape, frozen_t /*frozen*/) {
  return detail::add_library_tensor<Scope, T, void>(owner, name, shape, false);
}

template <class Only, class Topology>
auto parameter(model<Topology>& /*owner*/, std::string_view /*name*/, const extents& /*shape*/) {
  static_assert(sizeof(Only) == 0, "allsync: give a scope and an element type: as::parameter<scope, float>(...).");
}

template <class Scope, element T, class Topology>
auto buffer(model<Topology>& owner, std::string_view name, const extents& shape) {
  return detail::add_library_tensor<Scope, T, void>(owner, name, shape, true);
}

} // namespace allsync
