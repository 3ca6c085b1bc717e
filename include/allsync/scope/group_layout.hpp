#pragma once

#include <allsync/tensor/text.hpp>

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace allsync {
namespace detail {

/// An encoded `group_key`, without the mark that tells a number from a string.
inline std::string_view key_text(std::string_view key) {
  return key.substr(key.starts_with('#') || key.starts_with('$') ? 1 : 0);
}

} // namespace detail

/// How one scope divides the world's ranks into groups. Every rank holds the same layout.
class group_layout {
public:
  static constexpr int no_group = -1;

  /// Ranks with equal keys form a group, and a rank with an empty key stays out.
  group_layout(std::string_view scope_name, std::span<const std::string> keys)
      : name_(scope_name), keys_(keys.begin(), keys.end()), sizes_(keys.size()) {
    std::map<std::string_view, int> first_with;
    for (const std::string& key : keys) {
      const int rank = static_cast<int>(leaders_.size());
      leaders_.push_back(key.empty() ? no_group : first_with.try_emplace(key, rank).first->second);
      if (!key.empty()) {
        ++sizes_[leaders_.back()];
      }
    }
  }

  std::string_view name() const { return name_; }
  int world_size() const { return static_cast<int>(leaders_.size()); }

  /// The first rank of `rank`'s group, or `no_group`.
  int leader_of(int rank) const { return leaders_[rank]; }
  /// As `group_key` encodes it. It names a group whatever its ranks are, so checkpoints store it.
  const std::string& key_of(int rank) const { return keys_[rank]; }
  int group_size(int rank) const { return leaders_[rank] == no_group ? 0 : sizes_[leaders_[rank]]; }

  /// Each group's ranks, ordered by their first.
  std::vector<std::vector<int>> groups() const {
    std::vector<std::vector<int>> by_leader(leaders_.size());
    for (int rank = 0; rank < world_size(); ++rank) {
      if (leaders_[rank] != no_group) {
        by_leader[leaders_[rank]].push_back(rank);
      }
    }
    std::erase_if(by_leader, [](const auto& ranks) { return ranks.empty(); });
    return by_leader;
  }

  /// For each rank, whether it has a group here and exactly the same one in `other`.
  std::vector<char> same_groups_as(const group_layout& other) const {
    std::vector<char> is_same(leaders_.size(), 1);
    for (int rank = 0; rank < world_size(); ++rank) {
      if (leaders_[rank] != no_group &&
          (other.leaders_[rank] != leaders_[rank] || other.group_size(rank) != group_size(rank))) {
        is_same[leaders_[rank]] = 0;
      }
    }
    for (int rank = 0; rank < world_size(); ++rank) {
      is_same[rank] = leaders_[rank] == no_group ? char{0} : is_same[leaders_[rank]];
    }
    return is_same;
  }

private:
  std::string name_;
  std::vector<std::string> keys_;
  std::vector<int> leaders_;
  std::vector<int> sizes_; ///< By leader.
};

/// "neck: {ranks 0-3} {ranks 4, 5}"
[[gnu::cold]] inline std::string to_string(const group_layout& layout) {
  std::string out = detail::printable(layout.name()) + ":";
  for (const std::vector<int>& ranks : layout.groups()) {
    out += detail::text({" {", detail::name_ranks(ranks), "}"});
  }
  return out;
}

} // namespace allsync
