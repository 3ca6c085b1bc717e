#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace allsync::detail {

/// One argument of `text`: a string or an integer.
class text_part {
public:
  text_part(const char* part) : view_(part) {}
  text_part(std::string_view part) : view_(part) {}
  text_part(const std::string& part) : view_(part) {}
  template <std::integral Integer>
  text_part(Integer part) : is_number_(true), is_signed_(std::signed_integral<Integer>), bits_(part) {}

  void append_to(std::string& out) const {
    if (is_number_) {
      out += is_signed_ ? std::to_string(static_cast<long long>(bits_)) : std::to_string(bits_);
    } else {
      out += view_;
    }
  }

private:
  std::string_view view_;
  bool is_number_ = false;
  bool is_signed_ = false;
  unsigned long long bits_ = 0;
};

/// Joins strings and integers. It is no template and stays out of line, which keeps callers small and builds short.
[[gnu::noinline, gnu::cold]] inline std::string text(std::initializer_list<text_part> parts) {
  std::string out;
  for (const text_part& part : parts) {
    part.append_to(out);
  }
  return out;
}

/// A user's text with its control characters escaped, so that it stays text on a terminal.
[[gnu::cold]] inline std::string printable(std::string_view raw) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string out;
  for (std::size_t i = 0; i < raw.size(); ++i) {
    const auto byte = [&](std::size_t at) { return at < raw.size() ? static_cast<unsigned char>(raw[at]) : 0; };
    const auto starts_c1_control = [&](std::size_t at) { return byte(at) == 0xc2 && (byte(at + 1) & 0xe0) == 0x80; };
    if (byte(i) < 0x20 || byte(i) == 0x7f || starts_c1_control(i) || starts_c1_control(i - 1)) {
      out += {'\\', 'x', digits[byte(i) >> 4], digits[byte(i) & 15]};
    } else {
      out += raw[i];
    }
  }
  return out;
}

[[gnu::cold]] inline std::string quote(std::string_view raw) { return text({"\"", printable(raw), "\""}); }

/// "rank 3" or "ranks 0-2, 5", from ascending ranks.
[[gnu::cold]] inline std::string name_ranks(std::span<const int> ranks) {
  std::string out = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t first = 0; first < ranks.size();) {
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) {
      ++last;
    }
    out += text({first == 0 ? "" : ", ", ranks[first]});
    if (last > first) {
      out += text({last == first + 1 ? ", " : "-", ranks[last]});
    }
    first = last + 1;
  }
  return out;
}

} // namespace allsync::detail
