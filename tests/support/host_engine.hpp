#pragma once

#include "../../examples/digits/network.hpp"

#include <allsync/allsync.hpp>

#include <array>
#include <cstddef>
#include <cstring>
#include <optional>

#ifndef TEST_PROPERTY_CASES
#define TEST_PROPERTY_CASES 120
#endif

namespace as = allsync;

namespace test {

using world_type = as::host::communicator;

/// Whether float sums have the bits of adding in rank order, as they do unless a host first adds up its own.
inline thread_local bool adds_in_rank_order = true;
inline constexpr std::array<std::size_t, 2> sizes_for_every_op{3, 4133};
/// How many random cases a property test tries.
inline constexpr int property_cases = TEST_PROPERTY_CASES;

/// Copies between the test's memory and the engine's, once earlier calls are complete.
inline void copy(const world_type& /*world*/, void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

std::optional<world_type> first_ranks(const world_type& world, int ranks);
inline digits::cpu processor_of(const world_type& /*world*/) { return {}; }

} // namespace test
