#pragma once

#include <allsync/tensor/text.hpp>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Finds words that were meant to be the same.
namespace allsync::detail {

/// The number of characters that must be added, removed or changed.
inline std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t changed = diagonal + (letter == b[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({changed, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

/// The cure for a word that is none of the `known`.
inline std::string suggest(std::string_view word, std::span<const std::string_view> known) {
  std::string all;
  std::string_view nearest;
  std::size_t least = 3;
  for (const std::string_view candidate : known) {
    all += text({all.empty() ? "" : ", ", printable(candidate)});
    if (const std::size_t distance = edit_distance(word.substr(0, 100), candidate.substr(0, 100)); distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return text({nearest.empty() ? "" : text({"did you mean ", quote(nearest), "? "}), "Use one of: ", all});
}

/// Without what a hand or a keyboard changes unnoticed: case, marks at the ends, and full-width forms.
inline std::string looks_of(std::string id) {
  for (std::size_t at = 0; at < id.size(); ++at) {
    if (id.compare(at, 2, "\xef\xbc") == 0 || id.compare(at, 2, "\xef\xbd") == 0) {
      id.replace(at, 3, 1, static_cast<char>(' ' + (id[at + 1] & 1) * 64 + (id[at + 2] & 63)));
    }
    id[at] = static_cast<char>(std::tolower(static_cast<unsigned char>(id[at])));
  }
  id.erase(id.find_last_not_of(" .,;") + 1);
  return id.erase(0, id.find_first_not_of(' '));
}

} // namespace allsync::detail
