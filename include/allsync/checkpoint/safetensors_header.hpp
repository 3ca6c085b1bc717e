#pragma once

#include <allsync/checkpoint/safetensors_parser.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::detail {

static_assert(std::endian::native == std::endian::little, "allsync: checkpoints need a little-endian machine.");

/// The tensors must cover the data exactly, or the file could hide something, or give two names the same bytes.
inline void check_tiling(const checkpoint& listed, std::uint64_t data_bytes) {
  std::vector<const stored_tensor*> by_offset;
  for (const stored_tensor& stored : listed.tensors) {
    by_offset.push_back(&stored);
  }
  std::sort(by_offset.begin(), by_offset.end(), [](const stored_tensor* a, const stored_tensor* b) {
    return std::pair(a->place.offset, a->bytes) < std::pair(b->place.offset, b->bytes);
  });
  std::uint64_t end = 0;
  for (const stored_tensor* stored : by_offset) {
    if (stored->place.offset != end) {
      fail_on(listed.path, {"its header is corrupt: tensor ", quote(stored->name),
                            stored->place.offset < end ? " overlaps the one before it" : " follows a gap"});
    }
    end += stored->bytes;
  }
  if (end > data_bytes) {
    fail_on(listed.path, {"it is cut short: its tensors need ", end, " bytes, and it has ", data_bytes});
  }
  if (end < data_bytes) {
    fail_on(listed.path, {"it is corrupt: ", data_bytes - end, " bytes follow its last tensor"});
  }
}

/// Lists and checks a safetensors file. The result has no source yet, and its places count from the file's start.
inline checkpoint read_safetensors_header(const file& source) {
  checkpoint listed{.path = source.name()};
  const std::uint64_t size = source.size();
  std::uint64_t length = 0;
  if (size < sizeof length) {
    fail_on(listed.path, {size == 0 ? "it is empty" : "it is cut short: it ends within its first 8 bytes"});
  }
  source.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > max_json_bytes) {
    fail_on(listed.path, {"it is corrupt, or not safetensors: its header claims ", length, " bytes, and the limit is ",
                          max_json_bytes});
  }
  const std::uint64_t start = sizeof length + length;
  if (start > size) {
    fail_on(listed.path, {"it is cut short: its header claims ", length, " bytes, and the file has ", size});
  }
  const std::string header = source.read_text(sizeof length, length);
  if (header.find('\0') != std::string::npos) { // which the parser would take for the end
    fail_on(listed.path, {"its header is corrupt: it has a zero byte"});
  }
  header_parser parser(listed.path, listed);
  json::sax_parse(header, &parser);
  listed.settle();
  check_tiling(listed, size - start);
  for (stored_tensor& stored : listed.tensors) {
    stored.place.offset += start;
  }
  return listed;
}

/// The bytes that come before the data. Gives each tensor its offset in the file, aligned for its type.
inline std::string make_safetensors_header(const fs::path& path, std::vector<stored_tensor*> tensors,
                                           const std::map<std::string, std::string>& metadata) {
  std::sort(tensors.begin(), tensors.end(), [](const stored_tensor* a, const stored_tensor* b) {
    return a->unit != b->unit ? a->unit > b->unit : a < b;
  });
  std::string header = with_json(path, "a name or its metadata is not UTF-8", [&] {
    std::string entries = metadata.empty() ? "" : text({",\"__metadata__\":", json(metadata).dump()});
    std::uint64_t end = 0;
    for (stored_tensor* stored : tensors) {
      const safetensors_type* known = find_safetensors_type(stored->type, stored->foreign_type);
      if (known == nullptr || stored->name == "__metadata__") {
        fail_on(path, {"safetensors cannot hold tensor ", quote(stored->name), ", which is ", to_string(*stored)});
      }
      stored->place.offset = std::exchange(end, end + stored->bytes);
      entries += text({",", json(stored->name).dump(), ":{\"dtype\":\"", known->name, "\",\"shape\":",
                       json(stored->shape).dump(), ",\"data_offsets\":[", stored->place.offset, ",", end, "]}"});
    }
    return text({"{", std::string_view(entries).substr(entries.empty() ? 0 : 1), "}"});
  });
  const std::uint64_t length = (header.size() + 7) / 8 * 8;
  if (length > max_json_bytes) {
    fail_on(path, {"its header would have ", length, " bytes, and the limit is ", max_json_bytes});
  }
  header.resize(length, ' ');
  header.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  for (stored_tensor* stored : tensors) {
    stored->place.offset += header.size();
  }
  return header;
}

} // namespace allsync::detail
