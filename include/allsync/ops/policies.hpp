#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace allsync {

/// Asks for exactly the engine's own call, with its arithmetic, and without checks, a timeout or shared memory.
struct direct_t {};
inline constexpr direct_t direct{};

namespace accumulate {

/// The default: 16-bit floats accumulate in float32 and are rounded once.
struct wide_t {};
inline constexpr wide_t wide{};

/// NCCL's own 16-bit arithmetic, which rounds after every addition. Host engines have none, and accumulate wide.
struct native_t {};
inline constexpr native_t native{};

} // namespace accumulate

template <class Policy>
concept accumulation = std::is_same_v<Policy, accumulate::wide_t> || std::is_same_v<Policy, accumulate::native_t>;

/// The rank, in the group in use, that sends a broadcast or receives a result.
struct root {
  std::int64_t rank = 0;

  constexpr root() = default;
  template <std::integral Integer>
  constexpr explicit root(Integer value) : rank(static_cast<std::int64_t>(value)) {}
};

} // namespace allsync
