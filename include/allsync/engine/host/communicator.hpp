#pragma once

#include <allsync/engine/communicator.hpp>
#include <allsync/engine/host/bucket.hpp>
#include <allsync/engine/host/group.hpp>
#include <allsync/engine/host/setup.hpp>
#include <allsync/ops/weighted_sum.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

namespace allsync::host {

/// Ranks that work on host memory. This is the threads engine's communicator, and the base of MPI's.
class communicator {
public:
  explicit communicator(std::shared_ptr<group> team) : group_(std::move(team)) {}

  int rank() const { return group_->rank(); }
  int size() const { return group_->size(); }
  /// This rank's place among the communicator's ranks on this host.
  int local_rank() const { return group_->local_rank(); }
  static allsync::device device() { return device::cpu(); }

  /// How long a call waits for a peer. Groups split from this one follow it, unless they are given their own.
  void set_timeout(seconds limit) const { group_->timeout()->set(limit); }
  seconds timeout() const { return group_->timeout()->get(); }

  /// Collective. Ranks of equal color form a communicator, in their present order; a negative color gets none.
  std::optional<communicator> split(int color, std::string_view name = "a split group") const {
    auto part = host::split(*group_, color, name);
    return part ? std::optional(communicator(std::move(part))) : std::nullopt;
  }
  /// Collective. The same ranks, for calls that run beside this communicator's.
  communicator branch(const communicator* /*sibling*/) const { return *split(0, group_->members().name); }
  communicator self() const { return communicator(split_off_self(*group_)); }

  // The rest is for the layers above: see the `allsync::communicator` concept.

  using space_type = host_space;
  using operand = sequence;
  using bucket = host::bucket;
  struct reduction : detail::host_reduction {
    template <class T, class Op>
    reduction(std::type_identity<T> element, const Op& op, accumulation auto /*always wide*/)
        : host_reduction(element, op) {}

    template <class Op>
    reduction(std::type_identity<float> element, const Op& op, wire_format format) : host_reduction(element, op) {
      use_wire(format);
    }
    template <class T>
    reduction(std::type_identity<T> /*element*/, const detail::rank_weights& weights, detail::result_type result,
              wire_format format)
        : host_reduction(detail::weighted_reduction<T>(weights, result)) {
      use_wire(std::same_as<T, float> ? format : wire_format{});
    }
  };

  // A host call is complete when it returns, so there is nothing to order.
  static constexpr bool is_stream_ordered = false;
  struct stream_type {};
  struct marker {
    explicit marker(const communicator& /*comm*/) {}
    static void place(stream_type /*on*/) {}
    static bool place_for_host(stream_type /*on*/) { return false; }
    static void hold_back(stream_type /*other*/) {}
    static bool is_reached() { return true; }
    static void wait() {}
  };
  static stream_type stream() { return {}; }
  static void adopt_thread() {}
  static bool is_capturing() { return false; }

  group& control() const { return *group_; }
  bucket make_bucket(std::span<const detail::tensor_ref> tensors) const { return {*group_, tensors}; }

  /// Makes `data` zero.
  static void zero(const detail::tensor_ref& data) {
    if (data.is_contiguous()) {
      std::fill_n(data.data, data.bytes(), std::byte{});
      return;
    }
    data.for_each_row(0, data.size, [&](std::byte* row, std::size_t count, std::int64_t stride) {
      for (std::size_t i = 0; i < count; ++i) {
        std::fill_n(row + static_cast<std::int64_t>(i) * stride, size_of(data.type), std::byte{});
      }
    });
  }

  std::shared_ptr<std::byte> allocate(const detail::call& call, std::size_t bytes) const {
    return host::allocate(*group_, call, bytes);
  }
  static std::shared_ptr<std::byte> allocate_local(std::size_t bytes) { return allocate_pages(bytes); }
  /// Memory that the engine's kernels write and the host reads.
  static std::shared_ptr<std::byte> allocate_readable(std::size_t bytes) { return allocate_pages(bytes); }
  static void upload(std::byte* to, std::span<const std::byte> from) { std::copy(from.begin(), from.end(), to); }

  static void download(const detail::tensor_ref& from, std::byte* to) { sequence(from).read({0, from.size}, to); }
  static void store(const detail::tensor_ref& to, const std::byte* from) { sequence(to).write({0, to.size}, from); }

  void compare(const detail::call& call, const sequence& /*data*/) const { group_->agree(call); }

  void broadcast(const detail::call& call, const sequence& data, int root) const {
    if (size() == 1) {
      return group_->agree(call);
    }
    group_->broadcast(call, data, root);
  }

  void reduce(const detail::call& call, const sequence& data, const reduction& how, detail::audience receivers) const {
    if (size() == 1 && how.keeps_a_lone_value()) {
      return group_->agree(call);
    }
    const detail::partition slices(data.size(), size(), detail::cache_line);
    group_->reduce(call, {data, data, how, slices, receivers});
  }

  void reduce_scatter(const detail::call& call, const sequence& input, const sequence& output, const reduction& how,
                      const detail::partition& slices) const {
    group_->reduce(call, {input, output, how, slices, {}, true});
  }

  /// In a group that spans hosts. Each rank gets any part of the result that it wants, so hosts can have copies.
  void reduce_part(const detail::call& call, const sequence& input, const sequence& output, const reduction& how,
                   detail::index_range wanted) const {
    const detail::partition slices(input.size(), size(), detail::cache_line);
    group_->reduce(
        call, {.input = input, .output = output, .reduction = how, .slices = slices, .scatters = true, .kept = wanted});
  }

  void gather(const detail::call& call, const sequence& input, const sequence& output, const detail::partition& slices,
              detail::audience receivers) const {
    group_->gather(call, {input, output, slices, receivers});
  }

private:
  std::shared_ptr<group> group_;
};

} // namespace allsync::host

namespace allsync {

/// The same ranks as `comm`, for tensors in host memory, such as a GPU program's losses and counters.
template <communicator Communicator>
host::communicator on_host(const Communicator& comm) {
  return host::communicator(comm.control().shared_from_this());
}

} // namespace allsync
