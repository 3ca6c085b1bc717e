#pragma once

#include <allsync/checkpoint/optimizer_list.hpp>
#include <allsync/checkpoint/saved_run.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace allsync::detail {

/// Finds the saved state of one rank's slices, which may have been cut in other places, and then reads it.
class state_reader {
public:
  state_reader(saved_run& run, const saved_run::key_map& keys) : run_(run) {
    for (int rank = 0; rank < run.size(); ++rank) {
      for (const saved_slice& slice : run.ranks[rank].slices) {
        if (run.is_with(keys, rank, slice.scope)) {
          slices_[slice.name].emplace_back(rank, &slice);
        }
      }
    }
    for (auto& [name, slices] : slices_) {
      std::sort(slices.begin(), slices.end(),
                [](const auto& a, const auto& b) { return a.second->first < b.second->first; });
    }
  }

  /// Throws unless it is all there.
  void check(const any_optimizer& optimizer, std::span<const entry> entries) {
    const shard_map& map = *optimizer.state(0).map;
    for (const shard_map::parameter& parameter : map.parameters) {
      const entry& tensor = entries[parameter.entry];
      std::uint64_t covered = 0;
      for (const auto& [rank, slice] : slices_[tensor.name]) {
        const bool fits = slice->first == covered && slice->count <= tensor.value.tensor.size &&
                          slice->rule == optimizer.rule && slice->states >= 0 &&
                          slice->states <= optimizer.max_states && is_order_of(tensor, slice->order);
        covered = fits ? covered + slice->count : max_elements + 1;
      }
      if (covered != tensor.value.tensor.size) {
        fail_on(run_.path(), {"it has no state of ", optimizer.rule, " for parameter ", quote(tensor.name),
                              ". To start another run from it, use as::load"});
      }
    }
    for (const segment& part : segments_of(map)) {
      const entry& tensor = entries[map.parameters[part.parameter].entry];
      for (int array = is_half(tensor.value.tensor.type) ? masters : 0; array < optimizer.max_states; ++array) {
        for_each_overlap(tensor, needed_for(tensor, part), array, [](auto&&...) {});
      }
    }
  }

  template <class Window>
  void read(const any_optimizer& optimizer, std::span<const entry> entries, Window& window) {
    const shard_map& map = *optimizer.state(0).map;
    std::vector<std::int64_t> updates;
    int states = 0;
    for (const shard_map::parameter& parameter : map.parameters) {
      updates.push_back(0);
      for (const auto& [rank, slice] : slices_[entries[parameter.entry].name]) {
        updates.back() = slice->updates;
        states = std::max(states, slice->states);
      }
    }
    const optimizer_state state = optimizer.state(states);
    window.fill({state.updates, dtype::int64, updates.size()}, [&](std::span<std::byte> out) {
      std::copy_n(std::as_bytes(std::span(updates)).begin(), out.size(), out.begin());
    });
    for (const segment& part : segments_of(map)) {
      const entry& tensor = entries[map.parameters[part.parameter].entry];
      const dtype type = tensor.value.tensor.type;
      for (int array = is_half(type) ? masters : 0; array < std::ssize(state.states); ++array) {
        std::byte* const memory = (array == masters ? state.masters : state.states[array]) + part.state;
        window.fill({memory, real_type_of(type), part.count},
                    [&](std::span<std::byte> out) { read_part(tensor, part, array, out); });
      }
    }
  }

private:
  static constexpr int masters = -1; ///< In place of the index of a state.

  static extents row_major(const entry& tensor) {
    extents order;
    while (order.rank() < tensor.shape.rank()) {
      order.push_back(static_cast<std::int64_t>(order.rank()));
    }
    return order;
  }

  static bool is_order_of(const entry& tensor, const std::vector<std::int64_t>& order) {
    const extents all = row_major(tensor);
    return order.empty() || std::is_permutation(order.begin(), order.end(), all.begin(), all.end());
  }

  extents saved_order(const entry& tensor) { return slices_[tensor.name].front().second->order; }

  /// All of it, if the dimensions lay in another order when it was saved.
  index_range needed_for(const entry& tensor, const segment& part) {
    return saved_order(tensor) == tensor.memory_order ? index_range{part.first, part.count}
                                                      : index_range{0, tensor.value.tensor.size};
  }

  void read_part(const entry& tensor, const segment& part, int array, std::span<std::byte> out) {
    const bool is_reordered = saved_order(tensor) != tensor.memory_order;
    const dtype real = real_type_of(tensor.value.tensor.type);
    std::vector<std::byte> whole(is_reordered ? tensor.value.tensor.size * size_of(real) : 0);
    const std::span<std::byte> as_saved = is_reordered ? whole : out;
    for_each_overlap(tensor, needed_for(tensor, part), array,
                     [&](const stored_tensor* stored, std::size_t from, std::size_t to, std::size_t bytes) {
                       if (stored != nullptr) {
                         run_.read(*stored, from, as_saved.subspan(to, bytes));
                       } else { // the run did not need this state yet
                         std::fill_n(&as_saved[to], bytes, std::byte{});
                       }
                     });
    if (is_reordered) {
      const auto or_row_major = [&](const extents& order) { return order.rank() > 0 ? order : row_major(tensor); };
      const extents then = or_row_major(saved_order(tensor));
      extents shape;
      extents strides;
      for (const std::int64_t dimension : or_row_major(tensor.memory_order)) {
        shape.push_back(tensor.shape[dimension]);
        strides.push_back(
            std::accumulate(std::find(then.begin(), then.end(), dimension) + 1, then.end(), std::int64_t{1},
                            [&](std::int64_t stride, std::int64_t inner) { return stride * tensor.shape[inner]; }));
      }
      tensor_ref in_our_order(view(whole.data(), shape, strides));
      in_our_order.type = real;
      host::sequence(in_our_order).read({part.first, part.count}, out.data());
    }
  }

  /// Calls `visit(stored, offset there, offset in the part, bytes)`.
  template <class Visit>
  void for_each_overlap(const entry& tensor, index_range part, int array, Visit visit) {
    const dtype real = real_type_of(tensor.value.tensor.type);
    const std::size_t width = size_of(real);
    for (const auto& [rank, slice] : slices_[tensor.name]) {
      const std::size_t first = std::max(part.first, slice->first);
      const std::size_t end = std::min(part.first + part.count, slice->first + slice->count);
      if (first >= end) {
        continue;
      }
      std::optional<stored_tensor> stored;
      if (array < slice->states) {
        const std::string name =
            array == masters ? saved_name::master(tensor.name) : saved_name::state(array, tensor.name);
        stored = run_.find_like(rank, name,
                                stored_tensor::of(name, real, std::array{static_cast<std::int64_t>(slice->count)}));
      }
      visit(stored ? &*stored : nullptr, (first - slice->first) * width, (first - part.first) * width,
            (end - first) * width);
    }
  }

  saved_run& run_;
  std::map<std::string, std::vector<std::pair<int, const saved_slice*>>> slices_; ///< By name, with their ranks.
};

} // namespace allsync::detail
