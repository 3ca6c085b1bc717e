#pragma once

#include <allsync/tensor/error.hpp>
#include <allsync/tensor/text.hpp>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace command {

namespace as = allsync;
using as::detail::printable;
using as::detail::text;

inline void say(std::initializer_list<as::detail::text_part> parts) { std::puts(text(parts).c_str()); }

inline std::string count_of(std::size_t count, std::string_view noun) {
  return text({count, " ", noun, count == 1 ? "" : "s"});
}

inline std::string number_text(double value) {
  std::array<char, 32> out{};
  std::snprintf(out.data(), out.size(), "%.7g", value);
  return out.data();
}

/// "498 MB"
inline std::string size_text(std::uint64_t bytes) {
  constexpr std::array units{"B", "kB", "MB", "GB", "TB", "PB", "EB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  while (amount >= 999.5) {
    amount /= 1000;
    ++unit;
  }
  std::array<char, 32> out{};
  std::snprintf(out.data(), out.size(), "%.3g %s", amount, units[unit]);
  return out.data();
}

/// Prints cells in columns. It escapes them, and a very long one does not widen its column.
inline void print_table(std::vector<std::vector<std::string>> rows) {
  const auto width_of = [](std::string_view cell) {
    return static_cast<std::size_t>(std::count_if(cell.begin(), cell.end(), [](char c) { return (c & 0xc0) != 0x80; }));
  };
  std::vector<std::size_t> widths;
  for (std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::size_t width = width_of(row[column] = printable(row[column]));
      widths[column] = std::max(widths[column], width <= 100 ? width : 0);
    }
  }
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += row[column] + std::string(widths[column] + 2 - std::min(widths[column], width_of(row[column])), ' ');
    }
    say({line.substr(0, line.find_last_not_of(' ') + 1)});
  }
}

/// The signal that asked the command to stop, or 0.
inline volatile std::sig_atomic_t stop_signal = 0;

/// Shows a bar if standard error is a terminal. It turns a signal to stop into an exception, so that no draft is left.
class progress_bar {
public:
  progress_bar() {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      if (std::signal(signal, [](int caught) { stop_signal = caught; }) == SIG_IGN) { // as under nohup
        std::signal(signal, SIG_IGN);
      }
    }
  }
  progress_bar(const progress_bar&) = delete;
  progress_bar& operator=(const progress_bar&) = delete;
  ~progress_bar() {
    if (percent_ >= 0) {
      std::fputs("\r\033[K", stderr);
    }
  }

  void operator()(std::uint64_t done, std::uint64_t total) {
    constexpr int width = 40;
    if (stop_signal != 0) {
      throw as::error("allsync: interrupted; nothing was written");
    }
    const int percent =
        total == 0 ? 100 : static_cast<int>(100 * static_cast<double>(done) / static_cast<double>(total));
    if (is_shown_ && percent != percent_) {
      percent_ = percent;
      std::fprintf(stderr, "\r[%-*s] %3d%% of %s", width, std::string(percent * width / 100, '#').c_str(), percent,
                   size_text(total).c_str());
    }
  }

private:
  bool is_shown_ = ::isatty(STDERR_FILENO) != 0;
  int percent_ = -1;
};

} // namespace command
