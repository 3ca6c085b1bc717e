#pragma once

#include <allsync/tensor/overlap.hpp>
#include <allsync/train/entry.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

// Finds memory that was registered more than once. Each function returns a complaint, or nothing.
namespace allsync::detail {

inline bool has_address(const storage& memory) { return !memory.is_library && memory.tensor.size > 0; }

inline bool is_same_memory(const storage& a, const storage& b) {
  return has_address(a) && has_address(b) && a.tensor.type == b.tensor.type &&
         footprint_of(a.tensor) == footprint_of(b.tensor);
}

/// Marks the entries whose value is another's. `by_name` lists the entries in the order of their names.
[[gnu::cold]] inline std::string find_ties(std::span<entry> entries, std::span<const std::size_t> by_name) {
  std::map<std::uintptr_t, std::size_t> first_at;
  for (const std::size_t index : by_name) {
    entry& second = entries[index];
    second.tied_to.reset();
    if (!has_address(second.value)) {
      continue;
    }
    const std::size_t first_index = first_at.try_emplace(hull_of(second.value.tensor).begin, index).first->second;
    const entry& first = entries[first_index];
    if (first_index == index || !is_same_memory(first.value, second.value)) {
      continue;
    }
    second.tied_to = first_index;
    const bool has_same_gradient = first.has_dense_gradient() && second.has_dense_gradient()
                                       ? is_same_memory(*first.gradient, *second.gradient)
                                       : !first.is_trained() && !second.is_trained();
    const char* difference = first.scope != second.scope             ? "they have different scopes"
                             : first.is_ignored != second.is_ignored ? "only one is ignored"
                             : first.is_buffer != second.is_buffer   ? "only one is a buffer"
                             : !has_same_gradient                    ? "they have different gradients"
                                                                     : nullptr;
    if (difference != nullptr) {
      return text(
          {"tensors ", quote(first.name), " and ", quote(second.name), " are the same memory, but ", difference});
    }
  }
  return {};
}

/// Any other sharing of memory, which would be reduced twice.
[[gnu::cold]] inline std::string find_overlap(std::span<const entry> entries) {
  struct claim {
    address_range range;
    const entry* owner;
    const char* part;
  };
  std::vector<claim> claims;
  const auto add = [&](const entry& owner, const storage& memory, const char* part) {
    for (const address_range& range :
         has_address(memory) ? footprint_of(memory.tensor) : std::vector<address_range>{}) {
      claims.push_back({range, &owner, part});
    }
  };
  for (const entry& tensor : entries) {
    if (!tensor.tied_to) {
      add(tensor, tensor.value, "tensor ");
      if (tensor.has_dense_gradient()) {
        add(tensor, *tensor.gradient, "the gradient of ");
      }
    }
  }
  std::sort(claims.begin(), claims.end(), [](const claim& a, const claim& b) { return a.range.begin < b.range.begin; });
  const auto clash = std::adjacent_find(claims.begin(), claims.end(),
                                        [](const claim& a, const claim& b) { return a.range.intersects(b.range); });
  if (clash == claims.end()) {
    return {};
  }
  return text({clash[0].part, quote(clash[0].owner->name), " and ", clash[1].part, quote(clash[1].owner->name),
               " overlap in memory"});
}

} // namespace allsync::detail
