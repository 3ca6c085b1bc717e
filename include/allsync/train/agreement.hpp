#pragma once

#include <allsync/engine/disagreement.hpp>
#include <allsync/engine/host/group.hpp>
#include <allsync/engine/wire.hpp>
#include <allsync/scope/group_layout.hpp>
#include <allsync/train/entry.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Checks that the ranks of one group have registered the same tensors.
namespace allsync::detail {

/// All that the ranks must agree on, apart from the name: "a float32 [2x3] parameter in scope "neck"".
[[gnu::cold]] inline std::string describe(const entry& tensor, std::span<const entry> entries,
                                          std::span<const group_layout> scopes) {
  std::string out = text({"a ", name_of(tensor.value.tensor.type), " ", to_string(tensor.shape), " ", tensor.kind(),
                          " in scope ", quote(scopes[tensor.scope].name()), tensor.layout()});
  if (tensor.has_dense_gradient() && tensor.gradient->tensor.type != tensor.value.tensor.type) {
    out += text({" with a ", name_of(tensor.gradient->tensor.type), " gradient"});
  }
  return tensor.tied_to ? text({out, ", tied to ", quote(entries[*tensor.tied_to].name)}) : out;
}

/// From each rank's list of names and descriptions, the tensors on which they differ.
[[gnu::cold]] inline std::string explain_differences(std::span<const int> ranks, std::span<const std::string> lists) {
  constexpr int most_tensors_shown = 5;
  std::map<std::string_view, std::vector<std::string_view>> by_name;
  for (std::size_t member = 0; member < lists.size(); ++member) {
    const std::vector<std::string_view> fields = split_fields(lists[member]);
    for (std::size_t field = 0; field < fields.size(); field += 2) {
      by_name.try_emplace(fields[field], lists.size(), "no such tensor in this group").first->second[member] =
          fields[field + 1];
    }
  }
  std::string out;
  int count = 0;
  for (const auto& [name, descriptions] : by_name) {
    const bool differs =
        std::adjacent_find(descriptions.begin(), descriptions.end(), std::not_equal_to{}) != descriptions.end();
    if (differs && ++count <= most_tensors_shown) {
      out += text(
          {count == 1 ? "" : ". ", "ranks disagree on tensor ", quote(name), ": ", who_has_what(ranks, descriptions)});
    }
  }
  return count > most_tensors_shown ? text({out, ". ", count - most_tensors_shown, " more tensors differ"}) : out;
}

struct verdict {
  std::uint64_t digest;  ///< Of the group's tensors.
  std::string complaint; ///< Empty if the ranks agree.
};

/// Collective over `team`, whose tensors are `members`, ordered by name. Only digests travel, unless they differ.
[[gnu::cold]] inline verdict compare_tensors(host::group& team, const call& committing, std::span<const entry> entries,
                                             std::span<const std::size_t> members,
                                             std::span<const group_layout> scopes) {
  std::string list;
  for (const std::size_t index : members) {
    append_field(list, entries[index].name);
    append_field(list, describe(entries[index], entries, scopes));
  }
  const std::vector<std::uint64_t> digests = team.share(committing, digest_of(list));
  if (std::count(digests.begin(), digests.end(), digests.front()) == team.size()) {
    return {digests.front(), {}};
  }
  return {0, explain_differences(team.members().ranks, team.share_text(committing, list))};
}

/// Collective over `team`, which agrees on its `members`. If its ranks hold the same ones as blocks in the same orders,
/// such as by columns, those travel and are updated as they lie.
[[gnu::cold]] inline void adopt_memory_orders(host::group& team, const call& committing, std::span<entry> entries,
                                              std::span<const std::size_t> members) {
  std::uint64_t digest = 0;
  for (const std::size_t index : members) {
    digest = mix(digest + 1, entries[index].can_be_one_block() ? code_of(entries[index].value.block_order) : 0);
  }
  const std::vector<std::uint64_t> digests = team.share(committing, digest);
  if (std::count(digests.begin(), digests.end(), digest) == team.size()) {
    for (const std::size_t index : members) {
      if (entries[index].can_be_one_block()) {
        entries[index].become_one_block();
      }
    }
  }
}

} // namespace allsync::detail
