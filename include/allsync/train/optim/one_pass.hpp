#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/train/optim/host_updater.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

namespace allsync::detail {

/// A host bucket's whole step as one reduction: the owner of a slice sums the ranks' gradients, updates, and stores the
/// new weights to all ranks, so nothing passes through memory twice. Weights and gradients are of one type.
template <class Rule>
class one_pass {
public:
  void run(host::group& team, const call& described, const shard_map::bucket& layout, const host::sequence& gradients,
           const host::sequence& values, const rank_weights& weights, const update_context<Rule>& context) {
    layout_ = &layout;
    weights_ = &weights;
    context_ = &context;
    visit_real(layout.type, [&]<class T>(std::type_identity<T>) {
      host_reduction update(
          this, [](const void* self, const fold_task& task) { static_cast<const one_pass*>(self)->fold<T>(task); },
          weights.as<double>());
      update.use_wire(std::same_as<T, float> ? layout.wire : wire_format{});
      team.reduce(described, {.input = gradients,
                              .output = values,
                              .reduction = update,
                              .slices = partition(layout.offsets),
                              .updates = true});
    });
  }

  void reserve(int ranks) {
    sources_.reserve(ranks);
    targets_.reserve(ranks);
  }

private:
  template <class T>
  void fold(const fold_task& task) const {
    // One source for several ranks is their weighted sum, which the hosts have made.
    static constexpr std::array<real_t<T>, 2> whole{1}; // GCC does not see that only one is read
    const real_t<T>* const weights =
        task.sources.size() == 1 && task.ranks > 1 ? whole.data() : weights_->as<real_t<T>>();
    const std::size_t count = task.bytes / sizeof(T);
    // Indices count from the start of the task, and a segment's place in the bucket follows from its state's.
    const auto start_of = [&](const segment& part) {
      return static_cast<std::ptrdiff_t>((part.state - layout_->state) / sizeof(real_t<T>) + layout_->first -
                                         task.first);
    };
    const auto end_of = [&](const segment& part) { return start_of(part) + static_cast<std::ptrdiff_t>(part.count); };
    const std::vector<segment>& segments = layout_->segments;
    std::size_t done = 0;
    for (auto part =
             std::partition_point(segments.begin(), segments.end(), [&](const segment& s) { return end_of(s) <= 0; });
         part != segments.end() && start_of(*part) < static_cast<std::ptrdiff_t>(count); ++part) {
      if (context_->plans[part->parameter].is_active) {
        const auto first = static_cast<std::size_t>(std::max<std::ptrdiff_t>(start_of(*part), 0));
        publish_unchanged(task, done * sizeof(T), first * sizeof(T));
        // Neighbours with the same plan are one run, with any padding between them.
        const segment& opening = *part;
        while (part + 1 != segments.end() && start_of(part[1]) < static_cast<std::ptrdiff_t>(count) &&
               has_same_plan(part[1], opening)) {
          ++part;
        }
        done = std::min(static_cast<std::size_t>(end_of(*part)), count);
        shift(task.sources, first * sizeof(T), sources_);
        shift(task.targets, first * sizeof(T), targets_);
        update_elements<T, T>(*context_, opening, first - start_of(opening), done - first, sources_, weights, targets_);
      }
    }
    publish_unchanged(task, done * sizeof(T), task.bytes);
  }

  bool has_same_plan(const segment& next, const segment& active) const {
    const parameter_plan<Rule>& plan = context_->plans[next.parameter];
    return plan.is_active && plan.twin == context_->plans[active.parameter].twin;
  }

  /// Peers collect the whole slice, with its padding and its parameters without a gradient.
  static void publish_unchanged(const fold_task& task, std::size_t first, std::size_t end) {
    for (std::byte* target : task.targets.first(task.targets.size() - 1)) {
      std::copy(task.targets.back() + first, task.targets.back() + end, target + first);
    }
  }

  template <class Pointer>
  static void shift(std::span<const Pointer> pointers, std::size_t bytes, std::vector<Pointer>& shifted) {
    shifted.clear();
    for (const Pointer pointer : pointers) {
      shifted.push_back(pointer + bytes);
    }
  }

  const shard_map::bucket* layout_ = nullptr;
  const rank_weights* weights_ = nullptr;
  const update_context<Rule>* context_ = nullptr;
  mutable std::vector<const std::byte*> sources_;
  mutable std::vector<std::byte*> targets_;
};

} // namespace allsync::detail
