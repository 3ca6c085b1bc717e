#pragma once

#include <allsync/ops/instruction_set.hpp>
#include <allsync/ops/pack.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Copies between memory that other cores hold, for which memcpy is not tuned.
namespace allsync::detail {

/// Where a copy's stores go.
enum class stores : std::uint8_t {
  cached,
  streamed ///< Past the caches, without first fetching the lines that they replace.
};

using register_bytes = pack<std::uint8_t, wide_register>;

ALLSYNC_WIDE_TARGET inline void copy_lines(std::byte* to, const std::byte* from, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += wide_register) {
    unaligned<register_bytes>::store(to + at, unaligned<register_bytes>::load(from + at));
    asm(""); // keeps the compiler from turning the loop back into memcpy
  }
}

/// `to` starts a cache line.
ALLSYNC_WIDE_TARGET inline void stream_lines(std::byte* to, const std::byte* from, std::size_t bytes) {
#ifdef __x86_64__
  for (std::size_t at = 0; at < bytes; at += wide_register) {
    const register_bytes values = unaligned<register_bytes>::load(from + at);
    asm volatile("vmovntdq {%1, %0|%0, %1}"
                 : "=m"(*reinterpret_cast<register_bytes::vector*>(to + at))
                 : "x"(values.lanes));
  }
  asm volatile("sfence" ::: "memory"); // a later release does not order streamed stores
#else
  std::memcpy(to, from, bytes);
#endif
}

ALLSYNC_WIDE_TARGET inline void relay_lines(std::byte* to, std::byte* through, const std::byte* from,
                                            std::size_t bytes) {
  const std::size_t fetched = length_to_fetch(bytes);
  for (std::size_t at = 0; at < bytes; at += wide_register) {
    fetch_ahead(through, at, fetched);
    fetch_ahead(from, at, fetched);
    unaligned<register_bytes>::store(to + at, unaligned<register_bytes>::load(through + at));
    unaligned<register_bytes>::store(through + at, unaligned<register_bytes>::load(from + at));
  }
}

/// The ranges do not overlap.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes, stores how = stores::cached) {
  constexpr std::size_t shortest_loop = 2048;
  if (bytes < shortest_loop || !has_wide_registers()) {
    std::memcpy(to, from, bytes);
    return;
  }
  const std::size_t head = (0 - reinterpret_cast<std::uintptr_t>(to)) % cache_line;
  const std::size_t body = (bytes - head) / cache_line * cache_line;
  std::memcpy(to, from, head);
  (how == stores::streamed ? stream_lines : copy_lines)(to + head, from + head, body);
  std::memcpy(to + head + body, from + head + body, bytes - head - body);
}

/// On AMD's processors a core refills a line three to six times as fast if its last reader has also written to it.
inline bool hands_lines_back() { return this_processor() != processor::other; }

/// For the only reader of what a peer has staged, once it has read it. The values are lost.
inline void hand_back(std::byte* staged, std::size_t bytes) {
  const std::size_t end = hands_lines_back() ? bytes : 0;
  for (std::size_t at = 0; at < end; at += cache_line) {
    staged[at] = std::byte{};
  }
}

/// Moves `through` to `to` and refills it from `from`. In one pass the wait for a peer's lines and the wait for memory
/// overlap.
inline void relay_bytes(std::byte* to, std::byte* through, const std::byte* from, std::size_t bytes) {
  std::size_t body = 0;
  if (has_wide_registers()) {
    body = bytes / cache_line * cache_line;
    relay_lines(to, through, from, body);
  }
  std::memcpy(to + body, through + body, bytes - body);
  std::memcpy(through + body, from + body, bytes - body);
}

} // namespace allsync::detail
