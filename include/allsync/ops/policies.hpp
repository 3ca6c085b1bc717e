#pragma once

#include <allsync/tensor/element.hpp>

#include <concepts>
#include <cstdint>
#include <optional>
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

/// The 16-bit type in which float32 sums and means cross a network: `as::wire<as::bfloat16>`. Values are rounded once
/// for each hop, and added in float32.
struct wire_format {
  std::optional<dtype> type{}; ///< Without one, they travel as they are.
};
template <half_element Half>
inline constexpr wire_format wire{dtype_of<Half>};

template <class Policy>
concept allreduce_policy = accumulation<Policy> || std::is_same_v<Policy, wire_format>;

/// The rank, in the group in use, that sends a broadcast or receives a result.
struct root {
  std::int64_t rank = 0;

  constexpr root() = default;
  template <std::integral Integer>
  constexpr explicit root(Integer value) : rank(static_cast<std::int64_t>(value)) {}
};

} // namespace allsync
