#pragma once

#include <algorithm>
#include <bit>
#include <string_view>

namespace allsync::detail {

inline bool is_utf8(std::string_view bytes) {
  int owed = 0;
  for (const char c : bytes) {
    const int ones = std::countl_one(static_cast<unsigned char>(c));
    if ((ones == 1) != (owed > 0) || ones > 4) {
      return false;
    }
    owed = ones == 1 ? owed - 1 : std::max(ones - 1, 0);
  }
  return owed == 0;
}

} // namespace allsync::detail
