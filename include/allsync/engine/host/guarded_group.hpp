#pragma once

#include <allsync/engine/call_watch.hpp>
#include <allsync/engine/host/failure_text.hpp>
#include <allsync/engine/host/group.hpp>
#include <allsync/engine/host/shared_path.hpp>

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace allsync::host {

/// The part of a group that keeps its path safe. It admits one call at a time, turns a failed wait into an error that
/// names the call, the group and the ranks, and refuses all calls after that.
class guarded_group : public group, public detail::lookout {
public:
  using group::group;

  void meet_in(std::shared_ptr<segment> board_memory) final {
    has_board_ = board_memory != nullptr;
    needs_messages_ = !has_board_ || spans_hosts();
    if (needs_messages_) {
      path_ = relatives()->connect(*this, *this, std::move(board_memory));
    } else {
      path_ = std::make_unique<shared_path>(std::move(board_memory), rank(), size(), *this, *relatives()->library);
    }
  }
  bool has_board() const final { return has_board_; }
  const char* path_name(bool is_library_memory) const final { return path_->name(is_library_memory); }

  std::vector<int> failed_ranks() const final { return in_world(path_->losses().ranks); }

  [[gnu::cold]] std::string last_calls() const final {
    std::vector<std::string> histories;
    for (const int member : members().ranks) {
      histories.push_back(relatives()->record->last_calls_of(member));
    }
    return list_last_calls(members().ranks, histories);
  }

  void announce_failure(const char* reason) final {
    path_->announce_failure(reason);
    if (messages() != nullptr) {
      messages()->abandon(reason);
    }
  }

protected:
  /// Whether ALLSYNC_LOG or ALLSYNC_TRACE wants each call timed.
  bool is_watched() const { return is_watched_; }

  /// Calls `work(path)`.
  template <class Work>
  void use_path(const detail::call& call, Work work) {
    background().drain(); // non-blocking calls that were started earlier come first
    if (is_busy_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      refuse_entry(call);
    }
    try {
      work(*path_);
    } catch (...) {
      fail(call);
    }
    is_busy_.store(false, std::memory_order_release);
  }

private:
  void run_guarded(const detail::call& call, const std::function<void()>& work) final {
    use_path(call, [&](path& /*unused*/) { work(); });
  }

  const detail::timeout_setting& time_limit() const final { return *timeout(); }
  bool may_spin() const final { return relatives()->may_spin; }

  void make_progress() final {
    if (messages() != nullptr) {
      messages()->make_progress();
    }
  }

  [[gnu::cold]] void look_around() final {
    if (is_watched_) {
      detail::call_watch::note_long_wait();
    }
    relatives()->record->listen(members());
    // The rank that this one waits for may in turn be waiting for a dead neighbour of ours.
    if (detail::wait_failure lost = needs_messages_ ? path_->losses() : detail::wait_failure{}; !lost.ranks.empty()) {
      throw std::move(lost);
    }
  }

  std::vector<int> in_world(std::vector<int> ranks) const {
    for (int& member : ranks) {
      member = members().ranks[member];
    }
    return ranks;
  }

  [[noreturn, gnu::cold]] void refuse_entry(const detail::call& call) {
    if (is_spent_.load(std::memory_order_acquire)) {
      std::rethrow_exception(failure_);
    }
    throw error(context(call) +
                "another call on this communicator is under way; give each thread a communicator of its own");
  }

  /// Called while an exception is being handled. The group stays busy for good, so later calls fail at once.
  [[noreturn, gnu::cold]] void fail(const detail::call& call) {
    std::string reason = context(call);
    std::exception_ptr foreign = std::current_exception();
    detail::wait_failure waited{detail::wait_failure::cause::peer_gone};
    try {
      throw;
    } catch (const detail::wait_failure& failure) {
      waited = {failure.why, in_world(failure.ranks), failure.first_error};
      reason += explain(waited, timeout()->get());
      foreign = nullptr;
    } catch (const std::exception& other) {
      reason += other.what();
    } catch (...) {
      reason += "an exception interrupted it";
    }
    const auto as_error = [&](const std::string& message) {
      return waited.why == detail::wait_failure::cause::timeout ? std::make_exception_ptr(timeout_error(message))
                                                                : std::make_exception_ptr(peer_error(message));
    };
    failure_ = as_error("allsync: this communicator is spent by an earlier error: " + reason);
    relatives()->has_spent_group->store(true);
    is_spent_.store(true, std::memory_order_release);

    const std::string& first_error = waited.first_error.empty() ? reason : waited.first_error;
    path_->announce_failure(first_error);
    relatives()->record->report_failure(members(), waited.ranks, first_error);
    announce_failure(reason.c_str());
    reason += last_calls();
    if (is_watched_) {
      detail::trace_file::instance().flush();
    }
    std::rethrow_exception(foreign ? foreign : as_error(reason));
  }

  std::unique_ptr<path> path_;
  bool has_board_ = false;
  bool needs_messages_ = false;
  bool is_watched_ = detail::settings::get().watches_calls();
  std::atomic<bool> is_busy_{false};
  std::atomic<bool> is_spent_{false};
  std::exception_ptr failure_;
};

} // namespace allsync::host
