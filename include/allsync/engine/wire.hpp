#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

// Lists of strings as one string, for the descriptions that ranks exchange at set-up and after a mismatch.
namespace allsync::detail {

inline void append_field(std::string& message, std::string_view field) {
  const std::uint64_t size = field.size();
  message.append(reinterpret_cast<const char*>(&size), sizeof size).append(field);
}

inline std::string join_fields(std::initializer_list<std::string_view> fields) {
  std::string message;
  for (const std::string_view field : fields) {
    append_field(message, field);
  }
  return message;
}

inline std::vector<std::string_view> split_fields(std::string_view message) {
  std::vector<std::string_view> fields;
  for (std::uint64_t size = 0; message.size() >= sizeof size; message = message.substr(sizeof size + size)) {
    std::memcpy(&size, message.data(), sizeof size);
    fields.push_back(message.substr(sizeof size, size));
  }
  return fields;
}

} // namespace allsync::detail
