#pragma once

#include <allsync/scope/selector.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace allsync {

/// Ranks that give equal keys form a group.
template <scope_tag Scope>
class by_key {
public:
  using scope_type = Scope;
  explicit by_key(group_key key) : key_(std::move(key)) {}
  group_key operator()(const rank_info& /*self*/) const { return key_; }

private:
  group_key key_;
};

/// The ranks of each host form a group.
template <scope_tag Scope>
struct by_host {
  using scope_type = Scope;
  int operator()(const rank_info& self) const { return self.host; }
  static std::string settings() { return "by_host"; }
};

namespace detail {

class positive_count {
public:
  explicit positive_count(std::integral auto count) : count_(static_cast<std::int64_t>(count)) {}

protected:
  std::int64_t count() const {
    if (count_ < 1) {
      throw error(text({"its count must be at least 1, not ", count_}));
    }
    return count_;
  }

private:
  std::int64_t count_;
};

} // namespace detail

/// Each run of `n` consecutive ranks forms a group: {0, 1} {2, 3} for 2. The last may be shorter.
template <scope_tag Scope>
struct by_block : detail::positive_count {
  using scope_type = Scope;
  using positive_count::positive_count;
  std::int64_t operator()(const rank_info& self) const { return self.rank / count(); }
  std::string settings() const { return detail::text({"by_block(", count(), ")"}); }
};

/// Ranks that are `n` apart form a group: {0, 2} {1, 3} for 2.
template <scope_tag Scope>
struct by_stride : detail::positive_count {
  using scope_type = Scope;
  using positive_count::positive_count;
  std::int64_t operator()(const rank_info& self) const { return self.rank % count(); }
  std::string settings() const { return detail::text({"by_stride(", count(), ")"}); }
};

/// Each list forms a group, in ascending order. Ranks in no list stay out. Every rank gives the same lists.
template <scope_tag Scope>
class by_ranks {
public:
  using scope_type = Scope;
  explicit by_ranks(std::vector<std::vector<int>> groups) : groups_(std::move(groups)) {}
  by_ranks(std::initializer_list<std::initializer_list<int>> groups) : groups_(groups.begin(), groups.end()) {}

  std::optional<std::size_t> operator()(const rank_info& self) const {
    std::vector<std::optional<std::size_t>> group_of(self.size);
    for (std::size_t index = 0; index < groups_.size(); ++index) {
      for (const int rank : groups_[index]) {
        if (rank < 0 || rank >= self.size) {
          throw error(detail::text({"it lists rank ", rank, ", and the world has ", self.size, " ranks"}));
        }
        if (std::exchange(group_of[rank], index)) {
          throw error(detail::text({"it lists rank ", rank, " twice"}));
        }
      }
    }
    return group_of[self.rank];
  }

  std::string settings() const {
    std::string lists;
    for (const std::vector<int>& ranks : groups_) {
      lists += detail::text({"{", detail::name_ranks(ranks), "}"});
    }
    return detail::text({"by_ranks(", lists, ")"});
  }

private:
  std::vector<std::vector<int>> groups_;
};

/// The first ranks of `Other`'s groups form one group, and the rest stay out. List `Other` before this.
template <scope_tag Scope, scope_tag Other>
struct by_first_ranks {
  using scope_type = Scope;
  std::optional<int> operator()(const rank_info& self) const {
    return self.layout_of(Other::name).leader_of(self.rank) == self.rank ? std::optional(0) : std::nullopt;
  }
  static std::string settings() { return detail::text({"by_first_ranks(", Other::name, ")"}); }
};

} // namespace allsync
