#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <vector>

namespace allsync::host {

/// A group's members, divided into sets that share memory: a host's ranks, or single ranks.
class islands {
public:
  /// Members with equal keys form an island. Islands are ordered by their first members.
  explicit islands(std::span<const int> keys) : positions_(keys.size()) {
    std::map<int, int> by_key;
    for (const int key : keys) {
      const int island = by_key.try_emplace(key, count()).first->second;
      members_.resize(by_key.size());
      places_.push_back(static_cast<int>(members_[island].size()));
      members_[island].push_back(static_cast<int>(island_of_.size()));
      island_of_.push_back(island);
    }
    for (const std::vector<int>& island : members_) {
      for (const int member : island) {
        positions_[member] = static_cast<int>(order_.size());
        order_.push_back(member);
      }
      smallest_ = std::min(smallest_, island.size());
    }
  }

  int count() const { return static_cast<int>(members_.size()); }
  int ranks() const { return static_cast<int>(order_.size()); }
  bool are_single() const { return count() == ranks(); }
  std::size_t smallest() const { return smallest_; }

  int of(int member) const { return island_of_[member]; }
  std::span<const int> members(int island) const { return members_[island]; }
  /// A member's index in its island.
  int place_of(int member) const { return places_[member]; }

  /// All members, island by island.
  std::span<const int> order() const { return order_; }
  int position_of(int member) const { return positions_[member]; }

  /// Who acts for `owner` on `island`. The owners elsewhere are dealt out evenly, however unequal the islands are.
  int proxy(int island, int owner) const {
    return of(owner) == island ? owner : members_[island][positions_[owner] % members_[island].size()];
  }

private:
  std::vector<std::vector<int>> members_;
  std::vector<int> island_of_;
  std::vector<int> places_;
  std::vector<int> order_;
  std::vector<int> positions_;
  std::size_t smallest_ = ~std::size_t{0};
};

} // namespace allsync::host
