#pragma once

#include <allsync/engine/host/sequence.hpp>
#include <allsync/engine/partition.hpp>
#include <allsync/engine/waiter.hpp>
#include <allsync/ops/host_kernel.hpp>

#include <cstdint>
#include <optional>
#include <string_view>

namespace allsync::host {

/// A call as the algorithms see it.
struct ticket {
  std::uint64_t digest;
  bool is_checked = false;
};

/// Each rank reduces one of `slices` of `input`, and the `receivers` get all the results in `output`. With `scatters`,
/// a rank's `output` is just its own slice.
struct reduce_job {
  const sequence& input;
  const sequence& output;
  const detail::host_reduction& reduction;
  const detail::partition& slices;
  detail::audience receivers{};
  bool scatters = false;
  /// The reduction updates the output, with state that only a slice's owner has: this rank's target is the last, and
  /// holds the old values. Input and output have the same width.
  bool updates = false;
  /// With `scatters`, in a group that spans hosts: the part of the result that `output` holds, in place of a slice.
  std::optional<detail::index_range> kept{};

  /// Whether `rank` stores its own slice's result.
  bool keeps(int rank) const { return receivers.includes(rank); }
  /// Whether `rank` stores the results of the others' slices.
  bool collects(int rank) const { return !scatters && receivers.includes(rank); }
};

/// Each rank's `input` becomes one of `slices` of the `receivers`' `output`. If they are the same sequence, each rank's
/// slice is in place there.
struct gather_job {
  const sequence& input;
  const sequence& output;
  const detail::partition& slices;
  detail::audience receivers{};

  bool is_in_place() const { return &input == &output; }
  /// What `rank` brings, in its input.
  detail::index_range source(int rank) const { return {is_in_place() ? slices[rank].first : 0, slices[rank].count}; }
  bool stores(int rank, int from) const { return receivers.includes(rank) && !(is_in_place() && rank == from); }
};

/// The algorithms of one group: in shared memory, or by messages. Each starts with one comparison of the digests,
/// whatever the call. If they differ, it returns false on every rank, with no data changed.
class path {
public:
  path() = default;
  path(const path&) = delete;
  path& operator=(const path&) = delete;
  virtual ~path() = default;

  /// For the printed plan.
  virtual const char* name(bool is_library_memory) const = 0;

  virtual bool agree(ticket call) = 0;
  virtual bool broadcast(ticket call, const sequence& data, int root) = 0;
  virtual bool reduce(ticket call, const reduce_job& job) = 0;
  virtual bool gather(ticket call, const gather_job& job) = 0;

  // Where ranks can learn of each other's fate outside a call. Any thread may use these.
  virtual void announce_failure(std::string_view reason) = 0;
  virtual detail::wait_failure losses() const = 0;
};

} // namespace allsync::host
