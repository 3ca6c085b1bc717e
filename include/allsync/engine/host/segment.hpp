#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace allsync::host {

/// Where other ranks find a segment. What the fields beside the token mean is up to its source.
struct segment_address {
  std::uint64_t token = 0;
  std::uint64_t device = 0;
  int process = 0;
  int file = 0;
};

/// Without a name, nothing can be left behind; a named segment can be reached from more places.
enum class naming : std::uint8_t { nameless, named };

/// Memory that the ranks of a group on one host all see. Each rank has one part of it. Dropping it is not collective.
class segment {
public:
  segment(std::uint64_t token, std::size_t bytes) : token_(token), bytes_(bytes) {}
  segment(const segment&) = delete;
  segment& operator=(const segment&) = delete;
  virtual ~segment() = default;

  /// The same on every rank, and never 0.
  std::uint64_t token() const { return token_; }
  std::size_t bytes() const { return bytes_; }
  virtual std::byte* data() const = 0;
  virtual segment_address address() const { return {token_}; }

  /// Backs this rank's part with zeroed memory near this rank. False if there is too little.
  virtual bool claim(std::size_t offset, std::size_t length) = 0;

  /// Whether the process that claimed the part at `offset` has ended.
  virtual bool is_abandoned(std::size_t /*offset*/) const { return false; }

  /// Gives up what `claim` and `is_abandoned` need.
  virtual void seal() {}

private:
  std::uint64_t token_;
  std::size_t bytes_;
};

/// How an engine's ranks come to share a segment: one creates it, and the others attach by its address. Both return
/// null where the memory cannot be had.
class segment_source {
public:
  segment_source() = default;
  segment_source(const segment_source&) = delete;
  segment_source& operator=(const segment_source&) = delete;
  virtual ~segment_source() = default;

  virtual std::shared_ptr<segment> create(std::size_t bytes, naming how) = 0;
  virtual std::shared_ptr<segment> attach(const segment_address& address, std::size_t bytes) = 0;

  /// Called once no more ranks will attach, and before any memory is claimed.
  virtual void withdraw(const segment_address& address) noexcept = 0;
};

} // namespace allsync::host
