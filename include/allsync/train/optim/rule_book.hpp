#pragma once

#include <allsync/train/optim/settings.hpp>
#include <allsync/train/optim/update.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

namespace allsync::detail {

/// An optimizer's options: which rule each parameter follows in a step, and whether a group's ranks agree on that.
template <update_rule Rule>
class rule_book {
public:
  Rule rule;
  std::vector<parameter_group<Rule>> groups;
  step_settings settings;
  // As they were given. A checkpoint keeps what has been changed since.
  const Rule first_rule;
  const optimizer_options<Rule> first_options;

  /// Collective over the world.
  [[gnu::cold]] rule_book(const Rule& main, const optimizer_options<Rule>& options, const shard_map& map,
                          std::span<const entry> entries, std::size_t teams, host::group& world, const call& described)
      : rule(main), groups(options.groups), settings(options.step), first_rule(main), first_options(options),
        group_of_(map.parameters.size()), used_in_(teams), assignments_(teams),
        resolved_(groups.size() + 1, {main, 0}) {
    pattern_check check;
    for (std::size_t group = 0; group < groups.size(); ++group) {
      bool fits = false;
      for (std::size_t index = 0; index < entries.size(); ++index) {
        if (const std::size_t owner = entries[index].tied_to.value_or(index);
            map.has(owner) && matches(groups[group].pattern, entries[index].name)) {
          group_of_[map.parameter_of[owner]] = static_cast<std::uint16_t>(group + 1);
          fits = true;
        }
      }
      check.note("group", groups[group].pattern, fits);
    }
    call checked = described;
    checked.refuse_if(groups.size() >= std::numeric_limits<std::uint16_t>::max()
                          ? "an optimizer has at most 65534 parameter groups"
                          : nullptr);
    check.finish(world, checked);
    for (std::size_t parameter = 0; parameter < group_of_.size(); ++parameter) {
      const std::size_t team = map.parameters[parameter].team;
      std::vector<std::size_t>& used = used_in_[team];
      const auto found = std::find(used.begin(), used.end(), group_of_[parameter]);
      assignments_[team] = mix(assignments_[team] + 1, static_cast<std::uint64_t>(found - used.begin()));
      if (found == used.end()) {
        used.push_back(group_of_[parameter]);
      }
    }
  }

  std::uint16_t group_of(std::size_t parameter) const { return group_of_[parameter]; }

  /// Works out each group's rule for this step. Returns why they cannot be used, or null.
  const char* resolve() {
    flaw_.clear();
    check(settings);
    for (std::size_t group = 0; group < resolved_.size(); ++group) {
      Rule own = group == 0 ? rule : groups[group - 1].rule.value_or(rule);
      if (group > 0) {
        own.lr *= groups[group - 1].lr_scale;
        if constexpr (requires { own.weight_decay; }) {
          own.weight_decay *= groups[group - 1].decay_scale;
        }
      }
      check(own);
      resolved_[group] = {own, states_of(own)};
    }
    return flaw_.empty() ? nullptr : flaw_.c_str();
  }

  const std::vector<group_rule<Rule>>& resolved() const { return resolved_; }

  /// Of all that the ranks of `team` must agree on. Ranks may have different groups for tensors that they do not share.
  std::uint64_t digest(std::size_t team) const {
    std::uint64_t digest = mix(assignments_[team], label(Rule::name).digest);
    for_each_option(team,
                    [&](const option& setting) { digest = mix(digest + 1, bit_cast<std::uint64_t>(setting.value)); });
    return digest;
  }

  [[gnu::cold]] std::string spell_out(std::size_t team) const {
    std::string out = join_fields({Rule::name, text({"parameter groups of kind ", assignments_[team] % 10000})});
    for_each_option(team, [&](const option& setting) {
      append_field(out, text({setting.name, "=", number(setting.value)}));
    });
    return out;
  }

private:
  static std::string number(double value) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
  }

  template <class Options>
  void check(const Options& given) {
    for (const option& setting : given.options()) {
      if (!is_amount(setting.value)) {
        flaw_ = text({setting.name, " must be finite and not negative, and is ", number(setting.value)});
      }
    }
    if constexpr (requires { given.flaw(); }) {
      if (const char* problem = given.flaw()) {
        flaw_ = problem;
      }
    }
  }

  template <class Visit>
  void for_each_option(std::size_t team, Visit visit) const {
    for (const std::size_t group : used_in_[team]) {
      for (const option& setting : resolved_[group].rule.options()) {
        visit(setting);
      }
    }
    for (const option& setting : settings.options()) {
      visit(setting);
    }
  }

  std::vector<std::uint16_t> group_of_;           ///< By parameter; 0 is the optimizer's own rule.
  std::vector<std::vector<std::size_t>> used_in_; ///< By team.
  std::vector<std::uint64_t> assignments_;        ///< By team: a digest of which parameters are in a group together.
  std::vector<group_rule<Rule>> resolved_;
  std::string flaw_;
};

} // namespace allsync::detail
