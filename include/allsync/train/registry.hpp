#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/engine/wire.hpp>
#include <allsync/train/aliasing.hpp>
#include <allsync/train/entry.hpp>
#include <allsync/train/pattern.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::detail {

/// Sets a flag on the tensors whose names fit a pattern.
struct name_rule {
  const char* verb;
  std::string pattern;
  bool entry::*flag;
};

/// Collective over the world. Throws unless each pattern that any rank has fits a tensor on some rank: one that does
/// not is most likely misspelt, and would leave a private tensor shared, or a parameter untrained.
class pattern_check {
public:
  void note(std::string_view verb, std::string_view pattern, bool fits) {
    report_ += join_fields({text({verb, "(", quote(pattern), ")"}), fits ? "fits" : ""});
  }

  [[gnu::cold]] void finish(host::group& world, const call& described) const {
    const std::vector<std::string> reports = world.share_text(described, report_);
    std::map<std::string_view, bool> fits_somewhere;
    for (const std::string& theirs : reports) {
      const std::vector<std::string_view> fields = split_fields(theirs);
      for (std::size_t field = 0; field < fields.size(); field += 2) {
        fits_somewhere[fields[field]] |= !fields[field + 1].empty();
      }
    }
    for (const auto& [rule, fits] : fits_somewhere) {
      if (!fits) {
        throw error(text({world.context(described), rule,
                          " fits no tensor on any rank; a pattern must fit a whole name, as \"head/*\" does"}));
      }
    }
  }

private:
  std::string report_;
};

/// What one rank has registered, and the checks of it that need no agreement on groups.
struct registry {
  std::vector<entry> entries;
  std::vector<name_rule> rules;
  std::vector<std::size_t> by_name; ///< Filled by `settle`.

  /// Collective over the world. Applies the rules and finds the ties, or throws on every rank.
  [[gnu::cold]] void settle(host::group& world, const call& committing) {
    sort_by_name();
    apply_rules(world, committing);
    world.fail_together(committing, find_mistake());
  }

private:
  /// Entries are large and far apart, so their names are sorted without them.
  void sort_by_name() {
    std::vector<std::pair<std::string_view, std::size_t>> names;
    for (const entry& tensor : entries) {
      names.emplace_back(tensor.name, names.size());
    }
    std::sort(names.begin(), names.end());
    by_name.clear();
    for (const auto& [name, index] : names) {
      by_name.push_back(index);
    }
  }

  void apply_rules(host::group& world, const call& committing) {
    pattern_check patterns;
    for (const name_rule& rule : rules) {
      bool fits = false;
      for (entry& tensor : entries) {
        if (matches(rule.pattern, tensor.name)) {
          tensor.*rule.flag = fits = true;
        }
      }
      patterns.note(rule.verb, rule.pattern, fits);
    }
    patterns.finish(world, committing);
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
