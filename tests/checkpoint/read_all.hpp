#pragma once

#include <allsync/checkpoint/open.hpp>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace test {

/// What the fuzz tests try: the bytes in all of a file's tensors, or nothing if it is refused when it is opened.
inline std::optional<std::uint64_t> read_all(const std::filesystem::path& path) {
  allsync::checkpoint opened;
  try {
    opened = allsync::open_checkpoint(path);
  } catch (const allsync::error&) {
    return std::nullopt;
  }
  std::uint64_t total = 0;
  for (const allsync::stored_tensor& stored : opened.tensors) {
    std::vector<std::byte> bytes(opened.at(stored.name).bytes);
    opened.read(stored, bytes);
    total += bytes.size();
  }
  return total;
}

} // namespace test
