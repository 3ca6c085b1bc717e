#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace allsync::host {

/// Who is in a group, and what errors call it.
struct membership {
  std::string name;
  std::vector<int> ranks; ///< Of the world, ascending. Messages name ranks this way.
  int rank;               ///< This rank's index in `ranks`.
  std::uint64_t id = 1;   ///< The same on all members, and on no other group of theirs.
};

inline std::vector<int> ranks_below(int size) {
  std::vector<int> ranks;
  for (int rank = 0; rank < size; ++rank) {
    ranks.push_back(rank);
  }
  return ranks;
}

} // namespace allsync::host
