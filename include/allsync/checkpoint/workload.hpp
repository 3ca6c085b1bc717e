#pragma once

#include <allsync/engine/host/group.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// How the ranks of a group agree on who reads or writes which tensor.
namespace allsync::detail {

/// Gives out work to the ranks of a group, each time to the one that has the least so far.
class workload {
public:
  explicit workload(int ranks) : bytes_(ranks) {}

  template <class Able>
  int assign(std::size_t bytes, Able is_able) {
    int chosen = -1;
    for (int rank = 0; rank < static_cast<int>(bytes_.size()); ++rank) {
      chosen = is_able(rank) && (chosen < 0 || bytes_[rank] < bytes_[chosen]) ? rank : chosen;
    }
    bytes_[chosen] += bytes;
    return chosen;
  }

private:
  std::vector<std::size_t> bytes_;
};

/// Collective. Each rank gives as many numbers as the others, and gets all of theirs.
inline std::vector<std::vector<std::uint64_t>> share_numbers(host::group& team, const call& described,
                                                             const std::vector<std::uint64_t>& own) {
  std::vector<std::vector<std::uint64_t>> all;
  for (const std::string& theirs :
       team.share_text(described, {reinterpret_cast<const char*>(own.data()), own.size() * sizeof(std::uint64_t)})) {
    theirs.copy(reinterpret_cast<char*>(all.emplace_back(own.size()).data()), own.size() * sizeof(std::uint64_t));
  }
  return all;
}

} // namespace allsync::detail
