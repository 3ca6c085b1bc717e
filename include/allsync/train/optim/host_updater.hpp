#pragma once

#include <allsync/engine/host/sequence.hpp>
#include <allsync/ops/sum_of_squares.hpp>
#include <allsync/ops/sweep.hpp>
#include <allsync/train/optim/update.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

namespace allsync::detail {

/// Sums the `sources` by `weights`, updates, and stores the new weights to all `targets`, of which the last holds the
/// old.
template <class Rule, class Weight, class Gradient>
struct update_run {
  using real = real_t<Weight>;
  static constexpr bool takes_packs = std::is_base_of_v<on_packs, update_t<Rule, real>>;

  std::span<const std::byte* const> sources;
  const real* weights;
  std::span<std::byte* const> targets;
  std::array<std::byte*, 4> states;
  std::byte* master;
  int state_count;
  real factor;
  real value_limit;
  update_t<Rule, real> update;
  std::size_t fetched; ///< In elements.

  template <std::size_t Lanes>
  [[gnu::always_inline]] void at(std::size_t index) const {
    using values = lanes_of<real, Lanes>;
    if (Lanes > 1 && fetched > 0) {
      fetch_inputs(index);
    }
    const values weight = load_real<Weight, Lanes>(targets.back(), index);
    values state[4]; // compilers keep this form in registers
    with_each_state([&](int k) __attribute__((always_inline)) {
      state[k] = k < state_count ? load_real<real, Lanes>(states[k], index) : values(0);
    });
    const values result =
        updated<Weight>(update, weight, half_element<Weight> ? load_real<real, Lanes>(master, index) : weight,
                        weigh<Gradient, Lanes>(sources, weights, index), state, factor, value_limit);
    with_each_state([&](int k) __attribute__((always_inline)) {
      if (k < state_count) {
        unaligned<values>::store(states[k] + index * sizeof(real), state[k]);
      }
    });
    if constexpr (half_element<Weight>) {
      unaligned<values>::store(master + index * sizeof(real), result);
    }
    store_real<Weight>(targets, index, result);
  }

  [[gnu::always_inline]] void fetch_inputs(std::size_t index) const {
    for (const std::byte* source : sources) {
      fetch_ahead(source, index * sizeof(Gradient), fetched * sizeof(Gradient));
    }
    for (const std::byte* target : targets) {
      fetch_ahead(target, index * sizeof(Weight), fetched * sizeof(Weight));
    }
    with_each_state([&](int k) __attribute__((always_inline)) {
      if (k < state_count) {
        fetch_ahead(states[k], index * sizeof(real), fetched * sizeof(real));
      }
    });
  }

  template <class Visit, int K = 0>
  [[gnu::always_inline]] static void with_each_state(const Visit& visit) {
    if constexpr (K < Rule::max_states) {
      visit(K);
      with_each_state<Visit, K + 1>(visit);
    }
  }
};

/// Updates `count` elements of `part`, from its `skipped`th on.
template <class Weight, class Gradient, class Rule>
void update_elements(const update_context<Rule>& context, const segment& part, std::size_t skipped, std::size_t count,
                     std::span<const std::byte* const> sources, const real_t<Weight>* weights,
                     std::span<std::byte* const> targets) {
  using real = real_t<Weight>;
  const parameter_plan<Rule>& plan = context.plans[context.plans[part.parameter].twin];
  const std::size_t offset = part.state + skipped * sizeof(real);
  update_run<Rule, Weight, Gradient> run{sources,
                                         weights,
                                         targets,
                                         {},
                                         half_element<Weight> ? context.masters + offset : nullptr,
                                         plan.states,
                                         static_cast<real>(plan.factor),
                                         static_cast<real>(context.value_limit),
                                         plan.template update<real>(),
                                         length_to_fetch(count)};
  for (int k = 0; k < plan.states; ++k) {
    run.states[k] = context.states[k] + offset;
  }
  sweep<real>(run, count);
}

template <>
class updater<host_space> {
public:
  /// A loop takes a whole segment.
  struct prepared {
    batch work;
    void assign(const auto& /*comm*/) {}
  };

  updater(const auto& /*comm*/, const shard_map& map, std::span<const entry> entries) {
    for (const shard_map::parameter& parameter : map.parameters) {
      tensors_.push_back(&entries[parameter.entry]);
    }
  }

  /// Sets `squares[p]` for each parameter in the batch.
  void measure(const auto& /*comm*/, const prepared& given, gradient_source source, double* squares) {
    visit_types(given.work, source,
                [&]<class Weight, class Gradient>(std::type_identity<Weight>, std::type_identity<Gradient>) {
                  for (const segment& part : given.work.segments) {
                    in_blocks<Gradient>(part, source,
                                        [&](std::size_t /*skipped*/, std::size_t count, const std::byte* gradient) {
                                          squares[part.parameter] +=
                                              sum_of_squares<Gradient>(gradient, count) * source.weight * source.weight;
                                        });
                  }
                });
  }

  /// Sets `squares[count]` to the sum of those before it.
  static void total(const auto& /*comm*/, double* squares, std::size_t count) {
    squares[count] = std::accumulate(squares, squares + count, 0.0);
  }

  template <class Rule>
  void update(const auto& /*comm*/, const prepared& given, gradient_source source,
              const update_context<Rule>& context) {
    visit_types(
        given.work, source,
        [&]<class Weight, class Gradient>(std::type_identity<Weight>, std::type_identity<Gradient>) {
          for (const segment& part : given.work.segments) {
            if (!context.plans[part.parameter].is_active) {
              continue;
            }
            const tensor_ref& value = tensors_[part.parameter]->value.tensor;
            in_blocks<Gradient>(part, source, [&](std::size_t skipped, std::size_t count, const std::byte* gradient) {
              const index_range range{part.first + skipped, count};
              std::byte* const weights = at_hand(value, range, weight_scratch_);
              static constexpr std::array<real_t<Weight>, 2> whole{1}; // GCC does not see that only one is read
              update_elements<Weight, Gradient>(context, part, skipped, count, {&gradient, 1}, whole.data(),
                                                {&weights, 1});
              if (!value.is_contiguous()) {
                host::sequence(value).write(range, weights);
              }
            });
          }
        });
  }

private:
  static constexpr std::size_t block = 2048;
  using scratch = std::array<std::byte, block * sizeof(double)>;

  static std::byte* at_hand(const tensor_ref& tensor, index_range range, scratch& room) {
    if (tensor.is_contiguous()) {
      return tensor.data + range.first * size_of(tensor.type);
    }
    host::sequence(tensor).read(range, room.data());
    return room.data();
  }

  template <class Gradient, class Visit>
  void in_blocks(const segment& part, gradient_source source, Visit visit) {
    const entry& tensor = *tensors_[part.parameter];
    const bool needs_scratch =
        !tensor.value.tensor.is_contiguous() || (source.reduced == nullptr && !tensor.gradient->tensor.is_contiguous());
    const std::size_t length = needs_scratch ? block : part.count;
    for (std::size_t skipped = 0; skipped < part.count; skipped += length) {
      const std::size_t count = std::min(length, part.count - skipped);
      visit(skipped, count,
            source.reduced != nullptr
                ? source.reduced + part.reduced + skipped * sizeof(Gradient)
                : at_hand(tensor.gradient->tensor, {part.first + skipped, count}, gradient_scratch_));
    }
  }

  std::vector<const entry*> tensors_;
  scratch weight_scratch_{};
  scratch gradient_scratch_{};
};

} // namespace allsync::detail
