#pragma once

#include <allsync/engine/call.hpp>
#include <allsync/engine/disagreement.hpp>
#include <allsync/engine/host/failure_text.hpp>
#include <allsync/engine/host/family.hpp>
#include <allsync/engine/host/shared_path.hpp>
#include <allsync/engine/host/transport.hpp>
#include <allsync/engine/timeout.hpp>
#include <allsync/tensor/error.hpp>
#include <allsync/tensor/text.hpp>

#include <algorithm>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace allsync::host {

/// Runs `work` and returns the text of what it throws, or nothing. The loss of a peer is passed on instead, since the
/// ranks can then no longer tell each other.
template <class Work>
std::string complaint_from(Work work) {
  try {
    work();
    return {};
  } catch (const timeout_error&) {
    throw;
  } catch (const peer_error&) {
    throw;
  } catch (const std::exception& problem) {
    constexpr std::string_view prefix = "allsync: ";
    const std::string_view complaint = problem.what();
    return std::string(complaint.substr(complaint.starts_with(prefix) ? prefix.size() : 0));
  }
}

/// One rank's end of a group: it runs checked collectives on host memory, and turns whatever goes wrong into an error
/// that names the call, the group and the ranks. Every engine has one behind each communicator.
class group final : public std::enable_shared_from_this<group>, public detail::lookout {
public:
  /// `board_memory` is for the members on this host. Without any, or with members elsewhere, they need `messages`.
  group(std::shared_ptr<family> relatives, membership members, std::shared_ptr<detail::timeout_setting> timeout,
        std::unique_ptr<transport> messages, std::shared_ptr<segment> board_memory)
      : family_(std::move(relatives)), members_(std::move(members)), timeout_(std::move(timeout)),
        messages_(std::move(messages)) {
    meet_in(std::move(board_memory));
  }
  group(const group&) = delete;
  group& operator=(const group&) = delete;
  ~group() = default;

  void meet_in(std::shared_ptr<segment> board_memory) {
    has_board_ = board_memory != nullptr;
    needs_messages_ = !has_board_ || spans_hosts();
    if (needs_messages_) {
      path_ = family_->connect(*this, std::move(board_memory));
    } else {
      path_ = std::make_unique<shared_path>(std::move(board_memory), rank(), size(), *this, *family_->library);
    }
  }

  std::uint64_t calls() const { return calls_; }
  void set_id(std::uint64_t id) { members_.id = id; }
  /// The same on all ranks at any one call, and never the same twice.
  std::uint64_t fresh_id() const { return detail::mix(members_.id, calls_) | 1; }

  int rank() const { return members_.rank; }
  int size() const { return static_cast<int>(members_.ranks.size()); }
  const membership& members() const { return members_; }
  int host_of(int member) const { return family_->hosts[members_.ranks[member]]; }
  bool spans_hosts() const {
    return std::any_of(members_.ranks.begin(), members_.ranks.end(),
                       [&](int member) { return family_->hosts[member] != host_of(0); });
  }
  bool has_board() const { return has_board_; }
  const char* path_name(bool is_library_memory) const { return path_->name(is_library_memory); }
  const std::shared_ptr<family>& relatives() const { return family_; }
  const std::shared_ptr<detail::timeout_setting>& timeout() const { return timeout_; }
  transport* messages() const { return messages_.get(); }

  /// Whether the last call with slices could have been guessed. It is the same on all ranks.
  bool expects_equal_slices = true;

  /// Runs this group's non-blocking calls.
  detail::worker& background() { return background_; }
  bool allows_threads() const { return !messages_ || messages_->allows_threads(); }

  int local_rank() const {
    int neighbours_before = 0;
    for (int member = 0; member < rank(); ++member) {
      neighbours_before += host_of(member) == host_of(rank()) ? 1 : 0;
    }
    return neighbours_before;
  }

  /// Compares the call between the ranks, and so is a barrier too.
  void agree(const detail::call& call) {
    run(call, [&](ticket entry) { return path_->agree(entry); });
  }
  void broadcast(const detail::call& call, const sequence& data, int root) {
    run(call, [&](ticket entry) { return path_->broadcast(entry, data, root); });
  }
  void reduce(const detail::call& call, const reduce_job& job) {
    run(call, [&](ticket entry) { return path_->reduce(entry, job); });
  }
  void gather(const detail::call& call, const gather_job& job) {
    run(call, [&](ticket entry) { return path_->gather(entry, job); });
  }

  /// Every rank's value, in rank order.
  template <class Value>
    requires std::is_trivially_copyable_v<Value>
  std::vector<Value> share(const detail::call& call, const Value& mine) {
    std::vector<Value> all(members_.ranks.size());
    share(call, mine, std::span(all));
    return all;
  }

  template <class Value>
  void share(const detail::call& call, const Value& mine, std::span<Value> all) {
    run(call, [&](ticket entry) { return share_bytes(entry, &mine, sizeof mine, all.data()); });
  }

  /// Every rank's text, in rank order.
  std::vector<std::string> share_text(const detail::call& call, std::string_view mine) {
    std::vector<std::string> all;
    run(call, [&](ticket entry) { return share_text(entry, mine, all); });
    return all;
  }

  /// Throws on every rank if any rank has a complaint, and names the ranks that do.
  template <class Error = mismatch_error>
  void fail_together(const detail::call& call, std::string_view complaint) {
    const std::vector<std::string> all = share_text(call, complaint);
    const std::vector<std::string_view> views(all.begin(), all.end());
    if (const std::string why = detail::who_has_what(members_.ranks, views, ": ", ": "); !why.empty()) {
      throw Error(context(call) + why);
    }
  }

  /// Runs `work`, and throws on every rank if it throws on any.
  template <std::invocable Work>
  void fail_together(const detail::call& call, Work work) {
    fail_together<error>(call, complaint_from(work));
  }

  /// The ranks of the world that are known to have died or failed. Any thread may ask.
  std::vector<int> failed_ranks() const { return in_world(path_->losses().ranks); }

  /// The lines that end an error. Any thread may ask.
  [[gnu::cold]] std::string last_calls() const {
    std::vector<std::string> histories;
    for (const int member : members_.ranks) {
      histories.push_back(family_->record->last_calls_of(member));
    }
    return list_last_calls(members_.ranks, histories);
  }

  /// Tells the peers and the engine that this rank is lost to the group. Any thread may do so.
  void announce_failure(const char* reason) {
    path_->announce_failure(reason);
    if (messages_) {
      messages_->abandon(reason);
    }
  }

  /// Runs a part of `call` that the peers cannot finish without this rank. If it throws, the group is spent.
  template <class Work>
  void guard(const detail::call& call, Work work) {
    background_.drain(); // non-blocking calls that were started earlier come first
    if (is_busy_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      refuse_entry(call);
    }
    try {
      work();
    } catch (...) {
      fail(call);
    }
    is_busy_.store(false, std::memory_order_release);
  }

  /// The start of every error's text: "allsync: allreduce in the world (ranks 0-3): ".
  [[gnu::cold]] std::string context(const detail::call& call) const {
    const std::string scope = detail::text({"scope ", detail::quote(call.scope.text)});
    return detail::text({"allsync: ", call.name.text, " in ", call.scope.text.empty() ? members_.name : scope, " (",
                         detail::name_ranks(members_.ranks), "): "});
  }

private:
  const detail::timeout_setting& time_limit() const override { return *timeout_; }
  bool may_spin() const override { return family_->may_spin; }

  void make_progress() override {
    if (messages_) {
      messages_->make_progress();
    }
  }

  [[gnu::cold]] void look_around() override {
    if (is_watched_) {
      detail::call_watch::note_long_wait();
    }
    family_->record->listen(members_);
    // The rank that this one waits for may in turn be waiting for a dead neighbour of ours.
    if (detail::wait_failure lost = needs_messages_ ? path_->losses() : detail::wait_failure{}; !lost.ranks.empty()) {
      throw std::move(lost);
    }
  }

  std::vector<int> in_world(std::vector<int> ranks) const {
    for (int& member : ranks) {
      member = members_.ranks[member];
    }
    return ranks;
  }

  template <class Algorithm>
  void run(const detail::call& call, Algorithm algorithm) {
    bool agreed = false;
    guard(call, [&] {
      const std::uint64_t digest = call.digest();
      const journal& history = family_->record->own();
      const std::size_t entry = history.begin(call, digest, ++calls_, members_);
      const std::unique_ptr<detail::call_watch> watch = is_watched_ ? start_watch(call) : nullptr;
      if (call.refusal == nullptr) [[likely]] {
        agreed = algorithm(ticket{digest, call.is_checked});
      } else {
        path_->agree({detail::call::refused});
      }
      history.end(entry, calls_);
    });
    if (!agreed) [[unlikely]] {
      if (call.is_wrong_guess == nullptr) {
        explain_mismatch(call);
      }
      *call.is_wrong_guess = true;
      --calls_; // a peer that is in another call has made only one
    }
  }

  [[gnu::cold]] std::unique_ptr<detail::call_watch> start_watch(const detail::call& call) const {
    return std::make_unique<detail::call_watch>(call.name.text, call_record(call, calls_, members_).describe(),
                                                members_.ranks, family_->trace_row);
  }

  bool share_bytes(ticket entry, const void* mine, std::size_t bytes, void* all) {
    const std::size_t total = bytes * members_.ranks.size();
    return path_->gather(entry, {sequence({mine, dtype::uint8, bytes}), sequence({all, dtype::uint8, total}),
                                 detail::partition(total, size(), 1)});
  }

  [[gnu::cold]] bool share_text(ticket entry, std::string_view mine, std::vector<std::string>& all) {
    std::vector<std::size_t> offsets(members_.ranks.size() + 1);
    const std::size_t length = mine.size();
    if (!share_bytes(entry, &length, sizeof length, &offsets[1])) {
      return false;
    }
    for (int member = 0; member < size(); ++member) {
      offsets[member + 1] += offsets[member];
    }
    std::string joined(offsets.back(), '\0');
    if (!joined.empty()) {
      path_->gather({entry.digest, true},
                    {sequence({mine.data(), dtype::uint8, length}),
                     sequence({joined.data(), dtype::uint8, joined.size()}), detail::partition(offsets)});
    }
    for (int member = 0; member < size(); ++member) {
      all.push_back(joined.substr(offsets[member], offsets[member + 1] - offsets[member]));
    }
    return true;
  }

  [[noreturn, gnu::cold]] void explain_mismatch(const detail::call& call) {
    std::vector<std::string> calls;
    std::vector<std::string> histories;
    guard(call, [&] {
      constexpr ticket explaining{detail::digest_of("explaining a disagreement")};
      while (!share_text(explaining, detail::spell_out(call), calls)) {
        // A peer that had guessed tries once more before it comes here.
      }
      share_text(explaining, family_->record->own().read().describe(), histories);
    });
    throw mismatch_error(context(call) + detail::explain_disagreement(members_.ranks, calls) +
                         list_last_calls(members_.ranks, histories));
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
      reason += explain(waited, timeout_->get());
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
    family_->has_spent_group->store(true);
    is_spent_.store(true, std::memory_order_release);

    const std::string& first_error = waited.first_error.empty() ? reason : waited.first_error;
    path_->announce_failure(first_error);
    family_->record->report_failure(members_, waited.ranks, first_error);
    announce_failure(reason.c_str());
    reason += last_calls();
    if (is_watched_) {
      detail::trace_file::instance().flush();
    }
    std::rethrow_exception(foreign ? foreign : as_error(reason));
  }

  std::shared_ptr<family> family_;
  membership members_;
  std::shared_ptr<detail::timeout_setting> timeout_;
  std::unique_ptr<transport> messages_;
  std::unique_ptr<path> path_;
  bool has_board_ = false;
  bool needs_messages_ = false;
  bool is_watched_ = detail::settings::get().watches_calls();
  std::uint64_t calls_ = 0;
  std::atomic<bool> is_busy_{false};
  std::atomic<bool> is_spent_{false};
  std::exception_ptr failure_;
  detail::worker background_{allows_threads()};
};

} // namespace allsync::host
