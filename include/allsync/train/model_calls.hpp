#pragma once

#include <allsync/collective/allreduce.hpp>
#include <allsync/train/model_core.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

// The collective calls of a committed model. They allocate nothing.
namespace allsync::detail {

template <class Communicator, class IsChosen>
void broadcast_buckets(const model_core<Communicator>& model, label name, IsChosen is_chosen) {
  for (const auto& bucket : model.launches()) {
    if (is_chosen(*bucket.layout)) {
      bucket.comm->broadcast(bucket.describe(name, {}), bucket.tensors.operand(), 0);
    }
  }
}

template <class Communicator>
void broadcast_cargo(model_core<Communicator>& model, label name, cargo what) {
  model.require_committed(name.text);
  broadcast_buckets(model, name, [&](const schedule::bucket& layout) { return layout.what == what; });
  if (what == cargo::parameters) {
    model.awaits_broadcast.assign(model.awaits_broadcast.size(), false);
  }
}

/// A sharded step on weights that differ would take each slice from another rank. So if the program has never broadcast
/// them, the first step does, for the teams in `rolls` that have members.
template <class Communicator>
void broadcast_if_awaited(model_core<Communicator>& model, label name, std::span<const roll_call> rolls) {
  for (std::size_t team = 0; team < rolls.size(); ++team) {
    if (model.awaits_broadcast[team] && rolls[team].has_peers()) [[unlikely]] {
      broadcast_buckets(model, name, [&](const schedule::bucket& layout) {
        return layout.what == cargo::parameters && layout.team == team;
      });
      model.awaits_broadcast[team] = model.world().is_capturing(); // a captured call has not run yet
    }
  }
}

constexpr std::uint32_t bit_of(dtype type) { return 1U << static_cast<unsigned>(type); }

template <class Op>
inline constexpr std::uint32_t types_with_op = []<class... Types>(type_list<Types...>) {
  return ((op_for<Op, Types> ? bit_of(dtype_of<Types>) : 0U) | ...);
}(element_types{});

/// Throws, on every rank alike, if any rank has `what` of a type that is not `allowed`.
template <class Communicator>
void require_types(const model_core<Communicator>& model, label name, std::string_view op, cargo what,
                   std::uint32_t allowed, const char* cure = "") {
  model.require_committed(name.text);
  if (const std::uint32_t refused = model.order().types_in_use[static_cast<std::size_t>(what)] & ~allowed)
      [[unlikely]] {
    const auto type = static_cast<dtype>(std::countr_zero(refused));
    std::string example = "on another rank";
    for (const schedule::bucket& bucket : model.order().buckets) {
      example = bucket.what == what && bucket.type == type
                    ? "such as " + quote(model.entries()[bucket.members.front()].name)
                    : example;
    }
    throw error(text({"allsync: ", name.text, ": ", op, " does not apply to the model's ", name_of(type), " ",
                      name_of(what), ", ", example, cure}));
  }
}

template <class Launch, class Op, class Accumulation>
void reduce_bucket(const Launch& bucket, const call& described, const Op& op, Accumulation how) {
  using reduction = typename std::remove_pointer_t<decltype(bucket.comm)>::reduction;
  visit_dtype(bucket.layout->type, [&]<class T>(std::type_identity<T> element) {
    if constexpr (fits_a_wire<T, Op>) {
      bucket.comm->reduce(described, bucket.tensors.operand(), reduction(element, op, bucket.layout->wire), {});
    } else if constexpr (op_for<Op, T>) {
      bucket.comm->reduce(described, bucket.tensors.operand(), reduction(element, op, how), {});
    }
  });
}

template <class Launch>
void weigh_bucket(const Launch& bucket, const call& described, const rank_weights& weights) {
  using reduction = typename std::remove_pointer_t<decltype(bucket.comm)>::reduction;
  visit_real(bucket.layout->type, [&](auto element) {
    bucket.comm->reduce(described, bucket.tensors.operand(),
                        reduction(element, weights, result_type::same, bucket.layout->wire), {});
  });
}

template <class Communicator, class Op, class Accumulation>
void allreduce_buffers(const model_core<Communicator>& model, const Op& op, Accumulation how) {
  constexpr label name = "model.allreduce_buffers";
  require_types(model, name, op_label<Op>().text, cargo::buffers, types_with_op<Op>);
  for (const auto& bucket : model.launches()) {
    if (bucket.layout->what == cargo::buffers) {
      reduce_bucket(bucket, bucket.describe(name, op_label<Op>(how)), op, how);
    }
  }
}

/// Gradients that this rank marked absent count as zero.
template <class Communicator>
void zero_absent(model_core<Communicator>& model, const Communicator& comm, std::span<const std::size_t> owners) {
  if (model.marks.has_marks() || model.own_weight.lacks_all()) {
    for (const std::size_t owner : owners) {
      if (roll_call::is_absent(model.marks, model.own_weight, owner)) {
        model.entries()[owner].is_sparse ? model.sparse.at(owner).clear()
                                         : comm.zero(model.entries()[owner].gradient->tensor);
      }
    }
  }
}

/// Calls `take(team, refusal)` for each of `rolls` that has members. A mismatch is thrown only once all have been
/// taken, so that each of this rank's groups hears of a refusal, and none is left waiting. With `tells_world`, all
/// ranks throw it.
template <class Communicator, class Take>
void take_roll_calls(model_core<Communicator>& model, std::span<const roll_call> rolls, const char* refusal,
                     bool tells_world, const call& in_world, Take take) {
  std::string flaw;
  for (auto& [index, gradient] : model.sparse) {
    flaw += gradient.take_flaw();
  }
  if (model.marks.is_accumulating()) {
    refusal = "a step, and its last backward pass, come after the scope of model.accumulate()";
  }
  if (!model.sparse.empty() && model.world().is_capturing()) {
    refusal = "a model with sparse gradients cannot be captured in a CUDA graph, since their rows are on the host";
  }
  std::string mismatch;
  for (std::size_t team = 0; team < rolls.size(); ++team) {
    try {
      if (!rolls[team].members().empty()) {
        take(team, flaw.empty() ? refusal : flaw.c_str());
      }
    } catch (const mismatch_error& problem) {
      mismatch = mismatch.empty() ? problem.what() : mismatch;
    }
  }
  if (tells_world) {
    host::group& world = model.world().control();
    bool has_mismatch = !mismatch.empty();
    const host::sequence flag(view(&has_mismatch));
    world.reduce(in_world,
                 {flag, flag, host_reduction(std::type_identity<bool>{}, logical_or), partition(1, world.size(), 1)});
    for (const std::string& theirs : has_mismatch ? world.share_text(in_world, mismatch) : std::vector<std::string>{}) {
      mismatch = mismatch.empty() ? theirs : mismatch;
    }
  }
  if (!mismatch.empty()) {
    throw mismatch_error(mismatch);
  }
}

/// Reduces the sparse ones among a team's gradients.
template <class Communicator, class WeightOf>
void reduce_sparse(model_core<Communicator>& model, std::size_t team, const roll_call& roll, const call& described,
                   WeightOf weight_of) {
  for (const std::size_t owner : model.sparse.empty() ? std::span<const std::size_t>{} : roll.members()) {
    if (model.entries()[owner].is_sparse) {
      model.sparse.at(owner).reduce(model.communicator_of(team), described, weight_of);
    }
  }
}

template <class Op, class Communicator>
void require_reducible(const model_core<Communicator>& model, label name) {
  constexpr std::uint32_t weighable = bit_of(dtype::bfloat16) | bit_of(dtype::float32) | bit_of(dtype::float64);
  require_types(model, name, op_label<Op>().text, cargo::gradients, types_with_op<Op>);
  if (model.own_weight.has_task()) {
    require_types(
        model, name, "a task-weighted mean in place", cargo::gradients, weighable,
        "; small task weights would underflow float16, so use an optimizer's step(), which applies them in float32");
  } else if (model.own_weight.has_samples()) {
    require_types(model, name, "a weighted mean", cargo::gradients, weighable | bit_of(dtype::float16));
  }
  const bool is_weighted = model.own_weight.has_task() || model.own_weight.has_samples();
  const char* problem =
      is_weighted && !std::same_as<Op, mean_t> ? "a model with sample counts or task weights takes as::mean"
      : !model.sparse.empty() && !one_of<Op, sum_t, mean_t> ? "sparse gradients take as::sum or as::mean"
      : std::any_of(model.consumers.begin(), model.consumers.end(), [](const auto* c) { return c->overlaps(); })
          ? "an optimizer with overlap reduces this model's gradients itself; call its step()"
          : nullptr;
  if (problem != nullptr) {
    throw error(text({"allsync: ", name.text, ": ", problem}));
  }
}

template <class Communicator, class Op, class Accumulation>
void allreduce_gradients(model_core<Communicator>& model, const Op& op, Accumulation how) {
  constexpr label name = "model.allreduce_gradients";
  require_reducible<Op>(model, name);
  const auto call_of = [&](std::size_t team) {
    return call{.name = name, .subject = {"the model", model.order().teams[team].digest}, .op = op_label<Op>(how)};
  };
  take_roll_calls(model, model.roll_calls, nullptr, model.has_interlocked_groups, {name},
                  [&](std::size_t team, const char* refusal) {
                    call described = call_of(team);
                    described.refusal = refusal;
                    model.roll_calls[team].take(model.communicator_of(team).control(), described, model.marks,
                                                model.own_weight);
                  });
  for (std::size_t team = 0; team < model.roll_calls.size(); ++team) {
    const roll_call& roll = model.roll_calls[team];
    zero_absent(model, model.communicator_of(team), roll.members());
    reduce_sparse(model, team, roll, call_of(team), [&](auto rank) {
      return std::same_as<Op, mean_t> ? roll.weights().template as<double>()[rank] : 1.0;
    });
    model.marks.clear(roll.members());
  }
  for (const auto& bucket : model.launches()) {
    if (bucket.layout->what != cargo::gradients) {
      continue;
    }
    call described = bucket.describe(name, op_label<Op>(how));
    described.is_checked = true;
    if (const rank_weights& weights = model.roll_calls[bucket.layout->team].weights(); weights.is_mean()) {
      reduce_bucket(bucket, described, op, how);
    } else if constexpr (std::same_as<Op, mean_t>) {
      weigh_bucket(bucket, described, weights);
    }
  }
  ++model.reductions;
}

} // namespace allsync::detail
