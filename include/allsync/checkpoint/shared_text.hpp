#pragma once

#include <allsync/checkpoint/file.hpp>
#include <allsync/engine/host/group.hpp>

#include <cstdint>
#include <string>
#include <utility>

namespace allsync::detail {

/// Collective. What `make` returns on the first rank, which alone runs it. If it throws, all ranks do.
template <class Make>
std::string from_first_rank(host::group& team, const call& described, Make make) {
  std::string made;
  team.agree(described);
  team.fail_together(described, [&] {
    if (team.rank() == 0) {
      made = make();
    }
  });
  return std::move(team.share_text(described, made).front());
}

/// Collective. All ranks so see one version of the file, and the file system sees one reader.
inline std::string read_on_first_rank(host::group& team, const call& described, const fs::path& path,
                                      std::uint64_t limit) {
  return from_first_rank(team, described, [&] { return read_whole(path, limit); });
}

} // namespace allsync::detail
