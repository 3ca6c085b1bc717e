#pragma once

#include <allsync/ops/weighted_sum.hpp>
#include <allsync/train/bound_bucket.hpp>
#include <allsync/train/pattern.hpp>
#include <allsync/train/registry.hpp>
#include <allsync/train/schedule.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace allsync {

/// Where a bucket may be cut into the ranks' slices.
enum class shard_by : std::uint8_t { elements, whole_tensors };

namespace detail {

/// The elements of one parameter that this rank owns.
struct segment {
  std::size_t parameter; ///< An index into the shard map's.
  std::size_t first;     ///< In the tensor.
  std::size_t count;
  std::size_t state;   ///< Where its reals start, in bytes, in each array of optimizer state.
  std::size_t reduced; ///< The same, among the reduced gradients.
};

/// Which rank owns which elements of some of a model's parameters.
class shard_map {
public:
  struct parameter {
    std::size_t entry;
    std::size_t team;
    std::size_t position; ///< Among all of that team's trained parameters.
  };

  struct bucket : schedule::bucket {
    std::vector<std::size_t> offsets{}; ///< Of each sharer's slice, and the end.
    std::size_t first = 0;              ///< This rank's slice.
    std::size_t count = 0;
    std::size_t state = 0;
    std::size_t reduced = 0;
    std::vector<segment> segments{};

    dtype value_type() const { return *partner; }
    std::size_t real_size() const { return size_of(real_type_of(type)); }
  };

  std::vector<parameter> parameters;     ///< By team, and then by name.
  std::vector<std::size_t> parameter_of; ///< By entry.
  std::vector<bucket> buckets;           ///< In launch order.
  std::vector<segment> sparse_tables;    ///< Whole: every rank of a group makes the same update to the same few rows.
  std::size_t state_bytes = 0;
  std::size_t master_bytes = 0; ///< The state of 16-bit parameters comes first, and this is how much it is.
  std::size_t reduced_bytes = 0;

  /// Collective over the world. `needs_buffer(bucket)` tells whether a bucket's reduced slice is kept apart, and
  /// `sharers_of(team)` among which of a team's ranks its buckets are divided.
  template <class NeedsBuffer, class SharersOf>
  [[gnu::cold]] shard_map(const schedule& order, std::span<const entry> entries, const call& described,
                          std::span<const std::string> patterns, shard_by unit, NeedsBuffer needs_buffer,
                          SharersOf sharers_of)
      : parameter_of(entries.size(), none) {
    choose(order, entries, described, patterns);
    const std::array gradients{cargo::gradients};
    for (schedule::bucket& layout :
         order.cut(entries, described, gradients, [&](std::size_t index) { return has(index); })) {
      bucket& added = buckets.emplace_back(bucket{std::move(layout)});
      slice(added, entries, sharers_of(added.team), unit);
      if (needs_buffer(added)) {
        added.reduced = take(reduced_bytes, added.count * added.real_size());
      }
    }
    for (const bool is_half_pass : {true, false}) {
      place_state(entries, is_half_pass);
      master_bytes = is_half_pass ? state_bytes : master_bytes;
    }
  }

  bool has(std::size_t index) const { return parameter_of[index] != none; }

private:
  static constexpr std::size_t none = ~std::size_t{0};

  static std::size_t take(std::size_t& used, std::size_t bytes) {
    return std::exchange(used, used + round_up(bytes, 2 * cache_line));
  }

  void choose(const schedule& order, std::span<const entry> entries, const call& described,
              std::span<const std::string> patterns) {
    std::vector<char> is_chosen(entries.size(), patterns.empty() ? 1 : 0);
    pattern_check check;
    for (const std::string& pattern : patterns) {
      bool fits = false;
      for (std::size_t index = 0; index < entries.size(); ++index) {
        if (entries[index].is_trained() && matches(pattern, entries[index].name)) {
          is_chosen[entries[index].tied_to.value_or(index)] = 1;
          fits = true;
        }
      }
      check.note("parameters", pattern, fits);
    }
    host::group& world = *order.teams.front().control;
    check.finish(world, described);
    together(world, described, order.teams.size(), [&](std::size_t team) {
      std::uint64_t digest = 0;
      std::size_t position = 0;
      for (const std::size_t index : order.teams[team].members) {
        if (entries[index].is_trained() && !entries[index].tied_to && (++position, is_chosen[index] != 0)) {
          parameter_of[index] = parameters.size();
          parameters.push_back({index, team, position - 1});
          digest = mix(digest + 1, position);
        }
      }
      const std::vector<std::uint64_t> digests = order.teams[team].control->share(described, digest);
      if (std::count(digests.begin(), digests.end(), digest) != static_cast<std::ptrdiff_t>(digests.size())) {
        throw error(text(
            {"the patterns choose different parameters on ", name_ranks(order.teams[team].control->members().ranks)}));
      }
    });
  }

  static void slice(bucket& sliced, std::span<const entry> entries, const host::group& team, shard_by unit) {
    std::vector<std::size_t> starts{0};
    for (const std::size_t index : sliced.members) {
      starts.push_back(starts.back() + size_in(sliced, entries[index]));
    }
    const std::size_t total = starts.back();
    const partition even(total, team.size(), 8); // 16 bytes of 16-bit floats, which is what a GPU thread loads
    for (int rank = 0; rank < team.size(); ++rank) {
      const auto above = std::lower_bound(starts.begin(), starts.end(), even[rank].first);
      const bool is_below_nearer = above != starts.begin() && even[rank].first - above[-1] < *above - even[rank].first;
      sliced.offsets.push_back(unit == shard_by::elements ? even[rank].first : is_below_nearer ? above[-1] : *above);
    }
    sliced.offsets.push_back(total);
    sliced.first = sliced.offsets[team.rank()];
    sliced.count = sliced.offsets[team.rank() + 1] - sliced.first;
  }

  void place_state(std::span<const entry> entries, bool of_halves) {
    for (bucket& placed : buckets) {
      if (is_half(placed.value_type()) != of_halves) {
        continue;
      }
      placed.state = take(state_bytes, placed.count * placed.real_size());
      std::size_t start = 0;
      for (const std::size_t index : placed.members) {
        const std::size_t first = std::max(start, placed.first);
        const std::size_t end = std::min(start + entries[index].value.tensor.size, placed.first + placed.count);
        if (first < end) {
          const std::size_t skipped = (first - placed.first) * placed.real_size();
          placed.segments.push_back(
              {parameter_of[index], first - start, end - first, placed.state + skipped, placed.reduced + skipped});
        }
        start += size_in(placed, entries[index]);
      }
    }
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      const entry& table = entries[parameters[index].entry];
      if (const tensor_ref& value = table.value.tensor; table.is_sparse && is_half(value.type) == of_halves) {
        sparse_tables.push_back(
            {index, 0, value.size, take(state_bytes, value.size * size_of(real_type_of(value.type))), 0});
      }
    }
  }
};

} // namespace detail
} // namespace allsync
