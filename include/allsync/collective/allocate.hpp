#pragma once

#include <allsync/collective/target.hpp>
#include <allsync/scope/device_scope.hpp>
#include <allsync/tensor/array.hpp>

#include <string>

namespace allsync {

/// Collective, with the same shape on every rank. Returns zeroed memory that `comm`, and every group split from it,
/// reduces and broadcasts without copies.
template <element T, communicator Communicator>
[[nodiscard]] array<T, typename Communicator::space_type> allocate(const Communicator& comm, const extents& shape) {
  detail::call call{.name = "allocate", .type = dtype_of<T>, .shape = &shape, .refusal = detail::flaw_in(shape)};
  const std::string conflict = device_scope::conflict_with(comm.device());
  call.refuse_if(conflict);
  comm.control().agree(call);
  return {comm.allocate(call, shape.product() * sizeof(T)), shape};
}

template <element T, topology_type Topology>
[[nodiscard]] auto allocate(const Topology& topo, const extents& shape) {
  return allocate<T>(topo.world(), shape);
}

} // namespace allsync
