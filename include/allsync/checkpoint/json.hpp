#pragma once

#include <allsync/checkpoint/file.hpp>

#include <nlohmann/json.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace allsync::detail {

using json = nlohmann::json;

/// The longest header that safetensors allows, which serves for our other JSON too.
inline constexpr std::uint64_t max_json_bytes = 100'000'000;

/// The library's message, without its code, and without the input that it repeats at any length.
inline std::string cause_of(const json::exception& problem) {
  const std::string_view message = problem.what();
  const std::string_view cause = message.substr(message.find("] ") + 2, 200);
  return printable(cause.substr(0, cause.find("; last read")));
}

/// Runs `work`, and turns the JSON library's errors into ours.
template <class Work>
auto with_json(const fs::path& path, const char* trouble, Work work) {
  try {
    return work();
  } catch (const json::exception& problem) {
    fail_on(path, {trouble, ": ", cause_of(problem)});
  }
}

inline json parse_json(const fs::path& path, const std::string& source) {
  constexpr int max_depth = 32;
  int depth = 0;
  bool is_in_string = false;
  // Counted here since the parser has no limit, and its callback makes it quadratic.
  for (std::size_t at = 0; at < source.size() && depth <= max_depth; ++at) {
    const char c = source[at];
    at += is_in_string && c == '\\' ? 1 : 0;
    is_in_string = is_in_string != (c == '"');
    depth += is_in_string ? 0 : static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
  }
  if (depth > max_depth) {
    fail_on(path, {"its JSON is nested more than ", max_depth, " deep"});
  }
  return with_json(path, "it is not valid JSON", [&] { return json::parse(source); });
}

/// A file's name that a JSON file gives, which must not lead out of that file's folder.
inline fs::path file_named_in(const fs::path& listing, const std::string& name) {
  const fs::path relative = fs::path(name).lexically_normal();
  if (name.empty() || name.find('\0') != std::string::npos || relative.is_absolute() || *relative.begin() == "..") {
    fail_on(listing, {"it names the file ", quote(name), ", which is not inside its folder"});
  }
  return listing.parent_path() / relative;
}

} // namespace allsync::detail
