#pragma once

#include <allsync/engine/waiter.hpp>

#include <cstddef>
#include <memory>
#include <span>

namespace allsync::host {

/// Letters of one size between the ranks of a world, outside any call. Neither function waits.
class mailbox {
public:
  mailbox() = default;
  mailbox(const mailbox&) = delete;
  mailbox& operator=(const mailbox&) = delete;
  virtual ~mailbox() = default;

  virtual void send(int rank, std::span<const std::byte> letter) = 0;
  virtual bool receive(std::span<std::byte> letter) = 0;
};

/// Messages between the ranks of a group, for those that share no memory. MPI or NCCL carries them.
///
/// Only the transport's own buffer travels: a transfer that timed out cannot be cancelled, and must not be able to
/// write to a user's memory afterwards. A wait that cannot end well throws `detail::wait_failure`.
class transport {
public:
  static constexpr std::size_t buffer_bytes = std::size_t{6} << 20;
  /// How many exchanges can be under way at once.
  static constexpr int lanes = 6;

  struct message {
    int peer;
    std::span<std::byte> bytes;
  };

  transport() = default;
  transport(const transport&) = delete;
  transport& operator=(const transport&) = delete;
  virtual ~transport() = default;

  virtual std::byte* buffer() = 0;

  /// Starts an exchange on a free lane. All ranks start theirs in one order, so this may also wait for it.
  virtual void start(int lane, std::span<const message> sent, std::span<const message> received,
                     detail::lookout& watch) = 0;
  virtual void finish(int lane, detail::lookout& watch) = 0;

  /// If not, a message may be shorter than the room that its receiver gives it.
  virtual bool needs_exact_sizes() const { return false; }

  /// Collective, and all ranks are known to have arrived. Null for a negative color.
  virtual std::unique_ptr<transport> split(int color, const detail::timeout_setting& timeout) = 0;

  /// Null where the engine has no messages outside a call.
  virtual std::unique_ptr<mailbox> open_mailbox() { return nullptr; }

  /// Lets traffic go on, the program's too, while this rank waits on shared memory.
  virtual void make_progress() {}

  /// Whether threads of ours may use this while the program goes on.
  virtual bool allows_threads() const { return true; }

  /// The group is spent, and transfers may be left in flight.
  virtual void abandon(const char* reason) = 0;
};

} // namespace allsync::host
