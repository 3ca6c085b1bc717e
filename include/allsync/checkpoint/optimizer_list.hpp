#pragma once

#include <allsync/checkpoint/manifest.hpp>
#include <allsync/train/optim/optimizer.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync {
namespace detail {

/// Calls `visit(name, option)` for the options that training is known to change as it goes.
template <class Rule, class Visit>
void for_each_dial(Rule& rule, const std::string& prefix, Visit visit) {
  visit(prefix + "lr", rule.lr);
  // clang-format off
  if constexpr (requires { rule.weight_decay *= 1; }) { visit(prefix + "weight_decay", rule.weight_decay); }
  if constexpr (requires { rule.momentum *= 1; }) { visit(prefix + "momentum", rule.momentum); }
  if constexpr (requires { rule.dampening *= 1; }) { visit(prefix + "dampening", rule.dampening); }
  if constexpr (requires { rule.alpha *= 1; }) { visit(prefix + "alpha", rule.alpha); }
  if constexpr (requires { rule.beta1 *= 1; }) { visit(prefix + "beta1", rule.beta1); }
  if constexpr (requires { rule.beta2 *= 1; }) { visit(prefix + "beta2", rule.beta2); }
  if constexpr (requires { rule.eps *= 1; }) { visit(prefix + "eps", rule.eps); }
  if constexpr (requires { rule.nesterov = true; }) { visit(prefix + "nesterov", rule.nesterov); }
  if constexpr (requires { rule.centered = true; }) { visit(prefix + "centered", rule.centered); }
  // clang-format on
}

inline std::string prefix_of_group(std::string_view pattern) { return text({"group(", pattern, ")."}); }

template <class Rule, class Visit>
void for_each_dial(Rule& rule, std::vector<parameter_group<Rule>>& groups, step_settings& settings, Visit visit) {
  for_each_dial(rule, "", visit);
  for (parameter_group<Rule>& group : groups) {
    const std::string prefix = prefix_of_group(group.pattern);
    visit(prefix + "lr_scale", group.lr_scale);
    visit(prefix + "decay_scale", group.decay_scale);
    if (group.rule) {
      for_each_dial(*group.rule, prefix, visit);
    }
  }
  double loss_scale = settings.loss_scale.value_or(0);
  visit("loss_scale", loss_scale);
  settings.loss_scale = loss_scale != 0 ? std::optional(loss_scale) : std::nullopt;
  int guard = settings.skips_nonfinite ? static_cast<int>(*settings.skips_nonfinite) : -1;
  visit("skips_nonfinite", guard);
  settings.skips_nonfinite = guard >= 0 ? std::optional(guard > 0) : std::nullopt;
  visit("gradient_scale", settings.gradient_scale);
  visit("clip.by", settings.clip.by);
  visit("clip.limit", settings.clip.limit);
}

template <class Communicator, class Rule>
saved_optimizer describe_optimizer(stepper<Communicator, Rule>& from) {
  const auto dials_of = [](Rule rule, std::vector<parameter_group<Rule>> groups, step_settings settings) {
    std::map<std::string, double> dials;
    for_each_dial(rule, groups, settings,
                  [&](const std::string& name, auto value) { dials[name] = static_cast<double>(value); });
    return dials;
  };
  const rule_book<Rule>& book = from.book();
  const auto first = dials_of(book.first_rule, book.first_options.groups, book.first_options.step);
  auto changed = dials_of(book.rule, book.groups, book.settings);
  std::erase_if(changed, [&](const auto& dial) {
    return !is_finite(dial.second) || (first.contains(dial.first) && first.at(dial.first) == dial.second);
  });
  std::string least;
  for (const shard_map::parameter& parameter : from.state(0).map->parameters) {
    const std::string& name = from.model().entries()[parameter.entry].name;
    least = least.empty() ? name : std::min(least, name);
  }
  return {std::string(Rule::name), from.steps(), changed, least};
}

/// An option that the saved run never changed goes back to what this optimizer was made with.
template <class Communicator, class Rule>
void restore_optimizer(stepper<Communicator, Rule>& to, const saved_optimizer& saved) {
  rule_book<Rule>& book = to.book();
  book.rule = book.first_rule;
  book.settings = book.first_options.step;
  for (std::size_t index = 0; index < book.groups.size(); ++index) { // one by one, since users may hold references
    parameter_group<Rule>& group = book.groups[index] = book.first_options.groups[index];
    if (!group.rule && saved.changed.contains(prefix_of_group(group.pattern) + "lr")) {
      group.rule = book.rule;
    }
  }
  for_each_dial(book.rule, book.groups, book.settings, [&]<class T>(const std::string& name, T& value) {
    value = saved.changed.contains(name) ? static_cast<T>(saved.changed.at(name)) : value;
  });
  to.set_steps(saved.steps);
}

/// An optimizer without its types.
struct any_optimizer {
  const void* identity;
  const void* model;
  std::string_view rule;
  int max_states;
  std::function<optimizer_state(int states)> state;
  std::function<saved_optimizer()> describe;
  std::function<void(const saved_optimizer&)> restore;

  template <class Communicator, class Rule>
  explicit any_optimizer(stepper<Communicator, Rule>& typed)
      : identity(&typed), model(&typed.model()), rule(Rule::name), max_states(Rule::max_states),
        state([&typed](int states) { return typed.state(states); }),
        describe([&typed] { return describe_optimizer(typed); }),
        restore([&typed](const saved_optimizer& saved) { restore_optimizer(typed, saved); }) {}
};

/// All the parts of parameters whose state this rank holds.
inline std::vector<segment> segments_of(const shard_map& map) {
  std::vector<segment> all = map.sparse_tables;
  for (const shard_map::bucket& bucket : map.buckets) {
    all.insert(all.end(), bucket.segments.begin(), bucket.segments.end());
  }
  std::erase_if(all, [](const segment& part) { return part.count == 0; });
  return all;
}

} // namespace detail

/// A model's optimizers, as an argument: one, several in braces, or `{}`.
struct optimizer_list {
  std::vector<detail::any_optimizer> all;

  template <class... Communicators, class... Rules>
  optimizer_list(const optimizer<Communicators, Rules>&... optimizers)
      : all{detail::any_optimizer(optimizers.core())...} {}

  /// Why they cannot go with this model, or null.
  template <class Communicator>
  const char* flaw_for(const detail::model_core<Communicator>& model) const {
    for (const detail::any_optimizer& one : all) {
      if (one.model != &model) {
        return "an optimizer belongs to another model";
      }
      if (std::count_if(all.begin(), all.end(), [&](const auto& other) { return other.identity == one.identity; }) >
          1) {
        return "an optimizer is listed twice";
      }
    }
    return nullptr;
  }

  /// The same for a save, which replaces the folder's checkpoint, and so would lose what is left out.
  template <class Communicator>
  const char* flaw_for_saving(const detail::model_core<Communicator>& model) const {
    const auto alive = std::count_if(model.consumers.begin(), model.consumers.end(),
                                     [](const auto* consumer) { return consumer->has_state(); });
    return !all.empty() && std::cmp_less(all.size(), alive)
               ? "the model has more optimizers; give all of them, as {a, b}, or {} to save no optimizer state"
               : flaw_for(model);
  }
};

} // namespace allsync
