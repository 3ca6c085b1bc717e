#pragma once

#include "../../examples/digits/gpu.cuh"

#include <allsync/nccl.hpp>

#include <array>
#include <cstddef>
#include <optional>

namespace as = allsync;

// Ranks that share a GPU take turns on it, so every call costs milliseconds, and these tests make fewer.
namespace test {

using world_type = as::nccl::communicator;

inline constexpr bool adds_in_rank_order = false;
inline constexpr std::array<std::size_t, 1> sizes_for_every_op{4133};
inline constexpr int property_cases = 60;

inline void copy(const world_type& world, void* to, const void* from, std::size_t bytes) {
  as::nccl::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, world.stream()), "cudaMemcpyAsync");
  world.synchronize();
}

std::optional<world_type> first_ranks(const world_type& world, int ranks);
inline digits::gpu processor_of(const world_type& world) { return {world.stream()}; }

} // namespace test
