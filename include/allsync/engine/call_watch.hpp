#pragma once

#include <allsync/engine/settings.hpp>
#include <allsync/engine/trace_file.hpp>

#include <chrono>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace allsync::detail {

[[gnu::cold]] inline void log_line(int rank, std::string_view line) {
  std::fputs(text({"allsync: rank ", rank, ": ", line, "\n"}).c_str(), stderr);
}

/// Times one call and its waits, for ALLSYNC_LOG=calls and ALLSYNC_TRACE. Without those, none is made.
class call_watch {
public:
  using clock = trace_file::clock;

  /// `ranks` are the group's, and `rank` is this one's in the job.
  [[gnu::cold]] call_watch(std::string_view name, std::string description, std::span<const int> ranks, int rank)
      : name_(name), description_(std::move(description)), ranks_(ranks), rank_(rank),
        outer_(std::exchange(current(), this)) {}
  call_watch(const call_watch&) = delete;
  call_watch& operator=(const call_watch&) = delete;

  // NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory
  [[gnu::cold]] ~call_watch() {
    current() = outer_;
    const clock::time_point end = clock::now();
    trace(name_, start_, end);
    if (settings::get().log == log_level::calls) {
      const auto in_words = [](clock::duration time) { return text({time / std::chrono::microseconds(1), " us"}); };
      log_line(rank_,
               text({description_, " took ", in_words(end - start_),
                     slowest_ < 0 ? "" : text({", and waited ", in_words(longest_wait_), " for rank ", slowest_})}));
    }
  }

  /// A job that hangs may be killed, so a long call leaves a mark before it ends.
  [[gnu::cold]] static void note_long_wait() {
    call_watch* const watch = current();
    if (const clock::time_point now = clock::now();
        watch != nullptr && watch->awaited_ >= 0 && now > watch->next_note_) {
      watch->next_note_ = now + (now - watch->start_);
      const std::string note = text({"still waiting for rank ", watch->ranks_[watch->awaited_]});
      watch->trace(note, now, now);
      if (settings::get().log == log_level::calls) {
        log_line(watch->rank_, text({watch->description_, " is ", note}));
      }
      trace_file::instance().flush();
    }
  }

  /// Brackets a wait for one member of the group.
  class wait {
  public:
    explicit wait(int member) : watch_(current()), member_(member) {
      if (watch_ != nullptr) [[unlikely]] {
        start_ = clock::now();
        watch_->awaited_ = member;
      }
    }
    wait(const wait&) = delete;
    wait& operator=(const wait&) = delete;
    // NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory
    ~wait() {
      if (watch_ != nullptr) [[unlikely]] {
        watch_->add_wait(member_, start_);
      }
    }

  private:
    call_watch* watch_;
    int member_;
    clock::time_point start_{};
  };

private:
  static call_watch*& current() {
    thread_local call_watch* watch = nullptr;
    return watch;
  }

  void trace(std::string_view name, clock::time_point start, clock::time_point end) const {
    if (!settings::get().trace_file.empty()) {
      trace_file::instance().add_slice(rank_, name, description_, start, end);
    }
  }

  /// A long call waits briefly many times. Only the waits that rival the longest so far are shown.
  [[gnu::cold]] void add_wait(int member, clock::time_point start) {
    const clock::time_point end = clock::now();
    if (end - start > std::chrono::microseconds(20) && end - start > longest_wait_ / 2) {
      trace(text({"waiting for rank ", ranks_[member]}), start, end);
      if (end - start > longest_wait_) {
        longest_wait_ = end - start;
        slowest_ = ranks_[member];
      }
    }
  }

  std::string_view name_;
  std::string description_;
  std::span<const int> ranks_;
  int rank_;
  call_watch* outer_;
  clock::time_point start_ = clock::now();
  clock::duration longest_wait_{};
  int slowest_ = -1;
  int awaited_ = -1;
  clock::time_point next_note_ = start_ + std::chrono::milliseconds(500);
};

} // namespace allsync::detail
