#pragma once

#include <allsync/engine/call.hpp>
#include <allsync/engine/partition.hpp>
#include <allsync/engine/timeout.hpp>
#include <allsync/ops/ops.hpp>
#include <allsync/ops/policies.hpp>
#include <allsync/tensor/memory_space.hpp>
#include <allsync/tensor/tensor_ref.hpp>
#include <allsync/tensor/view.hpp>

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace allsync {
namespace host {
class group;
} // namespace host

/// A set of ranks that can be split. `control()` is where they compare calls and exchange descriptions, on the host.
template <class C>
concept rank_group = std::copyable<C> && requires(const C& comm, seconds limit, int color, std::string_view name) {
  { comm.rank() } -> std::same_as<int>;
  { comm.size() } -> std::same_as<int>;
  { comm.local_rank() } -> std::same_as<int>;
  { comm.control() } -> std::same_as<host::group&>;
  { comm.split(color, name) } -> std::same_as<std::optional<C>>;
  { comm.self() } -> std::same_as<C>;
  { comm.branch(&comm) } -> std::same_as<C>;
  comm.set_timeout(limit);
};

/// Gives out memory in its own space. `allocate` is collective; what it returns is zeroed, and reduced without copies.
/// `download` and `store` copy a tensor to and from packed host memory, and are complete when they return.
template <class C>
concept memory_source = memory_space<typename C::space_type> && requires(const C& comm, const detail::call& call) {
  { comm.device() } -> std::same_as<device>;
  { comm.allocate(call, std::size_t{}) } -> std::same_as<std::shared_ptr<std::byte>>;
  { comm.allocate_local(std::size_t{}) } -> std::same_as<std::shared_ptr<std::byte>>;
  { comm.allocate_readable(std::size_t{}) } -> std::same_as<std::shared_ptr<std::byte>>;
  comm.upload(nullptr, std::span<const std::byte>{});
  comm.download(detail::tensor_ref{}, nullptr);
  comm.store(detail::tensor_ref{}, nullptr);
  comm.zero(detail::tensor_ref{});
};

/// Moves and combines tensors. An `operand` is made from a view, or by a `bucket` from many tensors; a `reduction` is
/// made from an element type and an op. Both are made from full types, so an engine builds only the kernels in use.
///
/// Each call first compares `call` between the ranks. A host engine has finished when it returns, and a stream-ordered
/// engine has enqueued the work; the layers above never touch the data, so they need not know which.
template <class C>
concept data_mover =
    std::constructible_from<typename C::operand, tensor_view<float, typename C::space_type>> &&
    std::constructible_from<typename C::reduction, std::type_identity<float>, sum_t, accumulate::wide_t> &&
    requires(const C& comm, const detail::call& call, const typename C::operand& data,
             const typename C::reduction& reduction, const detail::partition& slices, detail::audience receivers,
             std::span<const detail::tensor_ref> tensors, const typename C::bucket& bucket) {
      comm.compare(call, data);
      comm.broadcast(call, data, int{});
      comm.reduce(call, data, reduction, receivers);
      comm.reduce_scatter(call, data, data, reduction, slices);
      comm.gather(call, data, data, slices, receivers);
      { comm.make_bucket(tensors) } -> std::same_as<typename C::bucket>;
      { bucket.operand() } -> std::convertible_to<const typename C::operand&>;
      { bucket.path() } -> std::same_as<std::string>;
    };

/// Orders work between streams. A `marker` is placed on one stream, and holds another, or the host, back until then.
template <class C>
concept stream_owner = requires(const C& comm, typename C::marker marker) {
  { C::is_stream_ordered } -> std::convertible_to<bool>;
  { comm.stream() } -> std::same_as<typename C::stream_type>;
  marker.place(comm.stream());
  marker.place_for_host(comm.stream());
  marker.hold_back(comm.stream());
  { marker.is_reached() } -> std::same_as<bool>;
  marker.wait();
  { comm.is_capturing() } -> std::same_as<bool>;
  comm.adopt_thread(); // called by a thread of ours before it uses the communicator
};

/// What collectives, topologies and models are written against. Copies are handles to the same ranks.
template <class C>
concept communicator = rank_group<C> && memory_source<C> && data_mover<C> && stream_owner<C>;

} // namespace allsync
