#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/engine/wire.hpp>
#include <allsync/train/aliasing.hpp>
#include <allsync/train/entry.hpp>
#include <allsync/train/pattern.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

namespace allsync::detail {

/// Sets a flag on the tensors whose names fit a pattern.
struct name_rule {
  const char* verb;
  std::string pattern;
  bool entry::*flag;
};

/// What one rank has registered, and the checks of it that need no agreement on groups.
struct registry {
  std::vector<entry> entries;
  std::vector<name_rule> rules;
  std::vector<std::size_t> by_name; ///< Filled by `settle`.

  /// Collective over the world. Applies the rules and finds the ties, or throws on every rank.
  [[gnu::cold]] void settle(host::group& world, const call& committing) {
    by_name.resize(entries.size());
    std::iota(by_name.begin(), by_name.end(), 0);
    std::sort(by_name.begin(), by_name.end(),
              [&](std::size_t a, std::size_t b) { return entries[a].name < entries[b].name; });
    apply_rules(world, committing);
    world.fail_together(committing, find_mistake());
  }

private:
  /// A rule that fits nothing on any rank is most likely misspelt, and would leave a private tensor shared.
  void apply_rules(host::group& world, const call& committing) {
    std::string report;
    for (const name_rule& rule : rules) {
      bool is_used = false;
      for (entry& tensor : entries) {
        if (matches(rule.pattern, tensor.name)) {
          tensor.*rule.flag = is_used = true;
        }
      }
      report += join_fields({text({rule.verb, "(", quote(rule.pattern), ")"}), is_used ? "used" : ""});
    }
    const std::vector<std::string> reports = world.share_text(committing, report);
    std::map<std::string_view, bool> is_used;
    for (const std::string& theirs : reports) {
      const std::vector<std::string_view> fields = split_fields(theirs);
      for (std::size_t field = 0; field < fields.size(); field += 2) {
        is_used[fields[field]] |= !fields[field + 1].empty();
      }
    }
    for (const auto& [rule, used] : is_used) {
      if (!used) {
        throw error(text({world.context(committing), rule, " fits no tensor on any rank"}));
      }
    }
  }

  std::string find_mistake() {
    const entry* previous = nullptr;
    for (const std::size_t index : by_name) {
      const entry& tensor = entries[index];
      if (!tensor.flaw.empty()) {
        return text({"tensor ", quote(tensor.name), " is refused: ", tensor.flaw});
      }
      if (previous != nullptr && previous->name == tensor.name) {
        return text({"the name ", quote(tensor.name), " is registered twice"});
      }
      previous = &tensor;
    }
    const std::string bad_tie = find_ties(entries, by_name);
    return bad_tie.empty() ? find_overlap(entries) : bad_tie;
  }
};

} // namespace allsync::detail
