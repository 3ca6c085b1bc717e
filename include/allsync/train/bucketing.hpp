#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/ops/host_kernel.hpp>
#include <allsync/train/entry.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

// Divides one group's tensors into buckets, in the same way on each of its ranks.
namespace allsync::detail {

/// What a bucket holds. Each of a model's calls moves one or two of these.
enum class cargo : std::uint8_t { parameters, buffers, gradients };
inline constexpr std::array all_cargoes{cargo::parameters, cargo::buffers, cargo::gradients};

inline const char* name_of(cargo what) {
  return std::array{"parameters", "buffers", "gradients"}[static_cast<std::size_t>(what)];
}

/// The part of `tensor` that travels as `what`, or null. Gradients of frozen parameters do not travel.
template <class Entry>
auto* storage_for(Entry& tensor, cargo what) {
  if (what == cargo::gradients) {
    return tensor.has_dense_gradient() && !tensor.tied_to ? &*tensor.gradient : nullptr;
  }
  return tensor.is_buffer == (what == cargo::buffers) && !tensor.tied_to ? &tensor.value : nullptr;
}

struct bucket_layout {
  cargo what;
  dtype type;
  std::optional<dtype> partner;     ///< The type of the values' gradients, or of the gradients' values.
  bool is_library;                  ///< On every rank, so the bucket can be laid out as one block.
  std::vector<std::size_t> members; ///< Entries, in the order in which they travel.
  std::size_t bytes = 0;
  std::int64_t lateness = 0; ///< How many tensors the group's first rank registered after this bucket's earliest.
};

class bucketing {
public:
  /// Collective over `team`. Its ranks agree on `members`, which are ordered by name, and adopt the first rank's order
  /// of registration.
  [[gnu::cold]] bucketing(host::group& team, const call& committing, std::span<const entry> entries,
                          std::span<const std::size_t> members, cargo what)
      : what_(what) {
    std::vector<std::int64_t> votes;
    for (const std::size_t index : members) {
      if (const storage* memory = storage_for(entries[index], what)) {
        const entry& tensor = entries[index];
        const storage* other = what == cargo::gradients      ? &tensor.value
                               : tensor.has_dense_gradient() ? &*tensor.gradient
                                                             : nullptr;
        items_.push_back({index, memory->tensor.bytes(), memory->tensor.type,
                          other != nullptr ? std::optional(other->tensor.type) : std::nullopt});
        // The least vote counts, so only the first rank's do, except on whose memory it is.
        const bool leads = team.rank() == 0;
        constexpr std::int64_t abstain = std::numeric_limits<std::int64_t>::max();
        votes.insert(votes.end(), {leads ? static_cast<std::int64_t>(entries.size() - 1 - index) : abstain,
                                   leads ? address_if_contiguous(*memory) : abstain, memory->is_library ? 1 : 0});
      }
    }
    const host::sequence ballot(view(votes.data(), votes.size()));
    team.reduce(committing, {ballot, ballot, host_reduction(std::type_identity<std::int64_t>{}, min),
                             partition(votes.size(), team.size(), cache_line)});
    for (std::size_t i = 0; i < items_.size(); ++i) {
      std::tie(items_[i].lateness, items_[i].address, items_[i].is_library) =
          std::tuple(votes[3 * i], votes[3 * i + 1], votes[3 * i + 2] != 0);
    }
  }

  /// Buckets hold one type in one kind of memory, and close once they have `bucket_bytes`.
  [[gnu::cold]] std::vector<bucket_layout> cut(std::size_t bucket_bytes) const {
    std::map<std::tuple<dtype, std::optional<dtype>, bool>, std::vector<item>> kinds;
    for (const item& tensor : items_) {
      kinds[{tensor.type, tensor.partner, tensor.is_library}].push_back(tensor);
    }
    std::vector<bucket_layout> buckets;
    for (auto& [kind, items] : kinds) {
      const bucket_layout empty{what_, std::get<0>(kind), std::get<1>(kind), std::get<2>(kind), {}};
      order_by_lateness(items);
      const bool is_one_block = empty.is_library || order_as_flat_buffer(items);
      bucket_layout open = empty;
      for (const item& tensor : items) {
        // A large tensor alone in its bucket is reduced where it lies; with others it would be packed.
        bucket_layout alone = empty;
        bucket_layout& chosen = !is_one_block && tensor.bytes >= bucket_bytes ? alone : open;
        chosen.members.push_back(tensor.index);
        chosen.bytes += tensor.bytes;
        chosen.lateness = std::max(chosen.lateness, tensor.lateness);
        if (chosen.bytes >= bucket_bytes) {
          buckets.push_back(std::exchange(chosen, empty));
        }
      }
      if (!open.members.empty()) {
        buckets.push_back(std::move(open));
      }
    }
    for (bucket_layout& bucket : buckets) {
      std::reverse(bucket.members.begin(), bucket.members.end());
    }
    return buckets;
  }

private:
  struct item {
    std::size_t index;
    std::size_t bytes;
    dtype type;
    std::optional<dtype> partner;
    std::int64_t lateness = 0;
    std::int64_t address = 0; ///< On the first rank.
    bool is_library = false;
  };

  static std::int64_t address_if_contiguous(const storage& memory) {
    return memory.tensor.is_contiguous() ? reinterpret_cast<std::intptr_t>(memory.tensor.data) : 0;
  }

  /// Last registered first, as backward produces gradients.
  static void order_by_lateness(std::vector<item>& items) {
    std::sort(items.begin(), items.end(), [](const item& a, const item& b) { return a.lateness < b.lateness; });
  }

  /// If the tensors tile one flat buffer, orders them last in memory first, so that each bucket is a slice of it.
  /// Neighbours by chance change nothing, since a plan that varied between runs could change NCCL's bits.
  static bool order_as_flat_buffer(std::vector<item>& items) {
    std::vector<item> ordered = items;
    const auto key = [](const item& i) { return std::pair(i.bytes > 0, i.bytes > 0 ? -i.address : i.lateness); };
    std::sort(ordered.begin(), ordered.end(), [&](const item& a, const item& b) { return key(a) < key(b); });
    const auto filled = std::find_if(ordered.begin(), ordered.end(), [](const item& i) { return i.bytes > 0; });
    const auto leaves_a_gap = [](const item& upper, const item& lower) {
      return lower.address + static_cast<std::int64_t>(lower.bytes) != upper.address;
    };
    if ((filled != ordered.end() && ordered.back().address == 0) ||
        std::adjacent_find(filled, ordered.end(), leaves_a_gap) != ordered.end()) {
      return false;
    }
    items = std::move(ordered);
    return true;
  }

  cargo what_;
  std::vector<item> items_;
};

} // namespace allsync::detail
