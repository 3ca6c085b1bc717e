#pragma once

#include <allsync/engine/host/group.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace allsync::detail {

/// The sums of a tensor's parts add up to that of the whole, if each starts at a multiple of 8 bytes.
inline std::uint64_t checksum_of(const host::sequence& data, index_range part) {
  std::array<std::uint64_t, 512> words{};
  const std::size_t length = sizeof words / data.element_size();
  std::uint64_t total = 0;
  for (std::size_t index = 0; index * length < part.count; ++index) {
    const index_range chunk = part.chunk(index, length);
    const std::size_t count = divide_up(chunk.count * data.element_size(), sizeof total);
    const std::size_t first = chunk.first * data.element_size() / sizeof total;
    words[count - 1] = 0;
    data.read(chunk, reinterpret_cast<std::byte*>(words.data()));
    for (std::size_t word = 0; word < count; ++word) {
      total += mix(first + word, words[word]);
    }
  }
  return total;
}

/// Collective. Whether each host of a group holds the same values, however its ranks have divided them. `sums` and
/// `by_host` are room for as many numbers as the world has ranks.
inline bool have_hosts_equal_sums(host::group& team, const call& described, std::uint64_t own_sum,
                                  std::span<std::uint64_t> sums, std::span<std::uint64_t> by_host) {
  team.share(described, own_sum, sums);
  std::fill(by_host.begin(), by_host.end(), 0);
  for (int member = 0; member < team.size(); ++member) {
    by_host[team.host_of(member)] += sums[member];
  }
  bool are_equal = true;
  for (int member = 0; member < team.size(); ++member) {
    are_equal = are_equal && by_host[team.host_of(member)] == by_host[team.host_of(0)];
  }
  return are_equal;
}

} // namespace allsync::detail
