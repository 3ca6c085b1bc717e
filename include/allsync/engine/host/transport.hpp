#pragma once

#include <allsync/engine/timeout.hpp>

#include <cstddef>
#include <memory>
#include <span>

namespace allsync::host {

/// Messages between the ranks of a group, for those that share no memory. MPI or NCCL carries them.
///
/// Only the transport's own buffers travel: a transfer that timed out cannot be cancelled, and must not be able to
/// write to a user's memory afterwards. A wait that runs out throws `detail::wait_failure`.
class transport {
public:
  static constexpr std::size_t buffer_bytes = std::size_t{2} << 20;

  transport() = default;
  transport(const transport&) = delete;
  transport& operator=(const transport&) = delete;
  virtual ~transport() = default;

  virtual std::byte* outbox() = 0;
  virtual std::byte* inbox() = 0;

  /// The first `bytes` of every rank's outbox arrive in the inbox, in rank order.
  virtual void allgather(std::size_t bytes, const detail::timeout_setting& timeout) = 0;

  /// The first `bytes` of the root's outbox arrive in every outbox.
  virtual void broadcast(std::size_t bytes, int root, const detail::timeout_setting& timeout) = 0;

  /// Byte ranges of one buffer, one for each peer.
  struct parcels {
    std::byte* buffer;
    std::span<const int> sizes;
    std::span<const int> offsets;
  };
  virtual void all_to_all(const parcels& sent, const parcels& received, const detail::timeout_setting& timeout) = 0;

  /// Collective, and all ranks are known to have arrived. Null for a negative color.
  virtual std::unique_ptr<transport> split(int color, const detail::timeout_setting& timeout) = 0;

  /// Lets other traffic of the program go on while this rank waits on shared memory.
  virtual void make_progress() {}

  /// Whether threads of ours may use this while the program goes on.
  virtual bool allows_threads() const { return true; }

  /// The group is spent, and transfers may be left in flight.
  virtual void abandon(const char* reason) = 0;
};

} // namespace allsync::host
