#pragma once

#include <allsync/tensor/error.hpp>
#include <allsync/tensor/text.hpp>

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string>
#include <string_view>

namespace allsync::detail {

enum class log_level : std::uint8_t { off, info, calls };

/// What the ALLSYNC_ variables ask for. An empty one counts as unset.
struct settings {
  double timeout_seconds = 0; ///< Positive if it replaces the program's timeouts.
  bool only_spins = false;
  log_level log = log_level::off;
  std::string trace_file;

  /// This process's. Every world reads them as it starts, so a bad value is reported there.
  static const settings& get() {
    static const settings read([](const char* name) -> const char* { return std::getenv(name); });
    return read;
  }

  [[gnu::cold]] explicit settings(const char* (*variable)(const char* name)) {
    const auto value_of = [&](const char* name) {
      return std::string_view(variable(name) != nullptr ? variable(name) : "");
    };
    const auto require = [&](bool is_known, const char* name, const char* choices) {
      if (!is_known && !value_of(name).empty()) {
        throw error(text({"allsync: ", name, " is ", quote(value_of(name)), "; give ", choices}));
      }
    };
    timeout_seconds = seconds_in(value_of("ALLSYNC_TIMEOUT"));
    require(timeout_seconds > 0, "ALLSYNC_TIMEOUT", "a positive time such as 30, 500ms, 1.5s, 10min or 2h, or none");
    only_spins = value_of("ALLSYNC_WAIT") == "spin";
    require(only_spins || value_of("ALLSYNC_WAIT") == "auto", "ALLSYNC_WAIT", "auto or spin");
    const std::string_view level = value_of("ALLSYNC_LOG");
    log = level == "calls" ? log_level::calls : level == "info" || level == "1" ? log_level::info : log_level::off;
    require(log != log_level::off || level == "off" || level == "0", "ALLSYNC_LOG", "off, info or calls");
    trace_file = value_of("ALLSYNC_TRACE");
  }

  bool watches_calls() const { return log == log_level::calls || !trace_file.empty(); }

private:
  /// 0 if it is no time. strtod would read "1.5" by the program's locale.
  static double seconds_in(std::string_view time) {
    double number = 0;
    std::string_view unit = time.substr(
        std::from_chars(time.data(), time.data() + time.size(), number, std::chars_format::fixed).ptr - time.data());
    unit.remove_prefix(unit.starts_with(' ') ? 1 : 0);
    return time == "none"                 ? std::numeric_limits<double>::max()
           : unit.empty() || unit == "s"  ? number
           : unit == "ms"                 ? number / 1000
           : unit == "min" || unit == "m" ? number * 60
           : unit == "h"                  ? number * 3600
                                          : 0;
  }
};

} // namespace allsync::detail
