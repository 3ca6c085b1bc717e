#pragma once

#include "terminal.hpp"

#include <allsync/layout/read_layout.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace command {

inline constexpr const char* layout_template = R"(# An allsync layout. Check it with: allsync plan FILE --ranks 8
# Load it with: as::load_layout<task, backbone, neck>(world, "FILE")
tasks:
  # Tasks take consecutive ranks, in this order.
  - name: detection
    # It gets ratio x world size / sum of all ratios ranks, which must be a whole number. The default is 1.
    ratio: 2
    # Its part in shared gradients is weight / sum of all weights, after as::weigh_tasks. The default is 1.
    weight: 1
    # Tasks with the same id, a number or a word, share that scope. The scopes are your program's.
    share:
      backbone: 0
      neck: dense
  - name: segmentation
    weight: 0.5
    share: {backbone: 0, neck: dense}
  # A scope that a task leaves out is private to it: here the neck, and "task" for all three.
  - name: classification
    share: {backbone: 0}
)";

/// Prints a row for each task's ranks and a column for each scope. `scopes`, if there are any, are the program's.
inline void plan(const as::layout& layout, int ranks, std::vector<std::string> scopes) {
  constexpr std::size_t most_scopes = 256;
  if (scopes.empty()) {
    scopes = layout.scopes();
  }
  if (scopes.size() > most_scopes) {
    as::detail::fail_on(layout.path, {"it has more than ", most_scopes, " scopes"});
  }
  layout.require_scopes(std::vector<std::string_view>(scopes.begin(), scopes.end()));
  const std::vector<std::size_t> task_of = layout.assign(ranks);
  std::vector<int> first_ranks;
  std::vector<std::vector<std::string>> rows{{"task", "ranks", "weight"}};
  for (std::size_t index = 0; index < layout.tasks.size(); ++index) {
    const auto [first, end] = std::equal_range(task_of.begin(), task_of.end(), index);
    const int rank = first_ranks.emplace_back(static_cast<int>(first - task_of.begin()));
    rows.push_back({layout.tasks[index].name,
                    end - first == 1 ? text({rank}) : text({rank, "-", rank + (end - first) - 1}),
                    number_text(layout.tasks[index].weight)});
  }
  std::string summary = text({count_of(ranks, "rank"), ", ", count_of(layout.tasks.size(), "task")});
  for (const std::string& scope : scopes) {
    const as::group_layout groups = layout.groups(scope, ranks);
    rows[0].push_back(scope);
    for (std::size_t index = 0; index < layout.tasks.size(); ++index) {
      const as::layout_task::share* share = layout.tasks[index].share_in(scope);
      rows[index + 1].push_back(text({share != nullptr ? as::detail::key_text(share->key.encoded()) : "private", " (",
                                      count_of(groups.group_size(first_ranks[index]), "rank"), ")"}));
    }
    summary += text({", ", count_of(groups.groups().size(), printable(scope) + " group")});
  }
  print_table(rows);
  say({summary});
}

} // namespace command
