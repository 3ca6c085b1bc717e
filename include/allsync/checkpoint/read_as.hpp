#pragma once

#include <allsync/checkpoint/blender.hpp>

#include <algorithm>
#include <cstddef>
#include <vector>

namespace allsync::detail {

/// Reads the first `count` elements of `stored` as `type`, divided by `divisor`. Without `out`, it only checks that
/// they fit that type.
inline void read_as(const checkpoint& from, const stored_tensor& stored, dtype type, std::size_t count, double divisor,
                    std::byte* out) {
  stored_tensor wanted = stored;
  wanted.set_type(type);
  const blend_term term{&from, stored.place, stored.type};
  const bool is_plain = stored.type == type && divisor == 1 && out != nullptr;
  const std::size_t block = is_plain ? count : block_units(stored);
  std::vector<std::byte> scratch(out == nullptr ? std::min(block, count) * wanted.unit : 0);
  blender converter;
  for (std::size_t first = 0; first < count; first += block) {
    converter.blend(wanted, {&term, 1}, divisor, {first, std::min(block, count - first)},
                    out == nullptr ? scratch.data() : out + first * wanted.unit);
  }
}

} // namespace allsync::detail
