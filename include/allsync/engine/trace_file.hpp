#pragma once

#include <allsync/engine/settings.hpp>

#include <sys/file.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace allsync::detail {

/// The file that ALLSYNC_TRACE names, in the Trace Event Format. All ranks add to it under a lock, and each leaves it
/// whole, so it opens after a crash too.
class trace_file {
public:
  using clock = std::chrono::system_clock; ///< The one that hosts keep in step.

  static trace_file& instance() {
    static auto* const file = new trace_file; // never destroyed: static communicators may still make calls
    return *file;
  }

  /// Called as a world starts. In a process's first, the rank that `leads` its host empties the file.
  void begin(bool leads) {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(has_begun_, true) && leads) {
      std::FILE* const file = std::fopen(path().c_str(), "w");
      if (file == nullptr) {
        throw error(text({"allsync: cannot write ALLSYNC_TRACE=", quote(path()), ": ", std::strerror(errno)}));
      }
      std::fclose(file);
    }
  }

  void add_row(int rank) {
    add(text({R"({"ph":"M","name":"process_name","pid":)", rank + 1, R"(,"args":{"name":"rank )", rank, "\"}}"}));
  }

  void add_slice(int rank, std::string_view name, std::string_view detail, clock::time_point start,
                 clock::time_point end) {
    add(text({R"({"ph":"X","name":)", in_json(name), R"(,"pid":)", rank + 1, R"(,"tid":)", thread_number(), R"(,"ts":)",
              microseconds(start), R"(,"dur":)", microseconds(end) - microseconds(start), R"(,"args":{"call":)",
              in_json(detail), "}}"}));
  }

  [[gnu::cold]] void flush() {
    const std::scoped_lock lock(mutex_);
    if (std::FILE* const file = pending_.empty() ? nullptr : std::fopen(path().c_str(), "r+")) {
      flock(fileno(file), LOCK_EX);
      const bool has_events = std::fseek(file, -2, SEEK_END) == 0; // over the closing bracket
      pending_.front() = has_events ? ',' : '[';
      std::fputs(pending_.append("]\n").c_str(), file);
      std::fclose(file);
    }
    pending_.clear();
  }

private:
  trace_file() {
    std::atexit([] { instance().flush(); });
  }

  static const std::string& path() { return settings::get().trace_file; }

  static long long microseconds(clock::time_point time) {
    return std::chrono::duration_cast<std::chrono::microseconds>(time.time_since_epoch()).count();
  }

  int thread_number() {
    const std::scoped_lock lock(mutex_);
    thread_local const int number = ++threads_;
    return number;
  }

  /// Names were cut to fit a record, perhaps inside a character, so only ASCII is kept.
  static std::string in_json(std::string_view raw) {
    std::string out = "\"";
    for (const char c : raw) {
      out.append(c == '"' || c == '\\' ? "\\" : "") += c >= ' ' && c <= '~' ? c : '?';
    }
    return out + '"';
  }

  [[gnu::cold]] void add(const std::string& event) {
    constexpr std::size_t batch_bytes = std::size_t{64} << 10;
    std::unique_lock lock(mutex_);
    if (pending_.append(",\n").append(event).size() > batch_bytes) {
      lock.unlock();
      flush();
    }
  }

  std::mutex mutex_;
  std::string pending_;
  int threads_ = 0;
  bool has_begun_ = false;
};

} // namespace allsync::detail
