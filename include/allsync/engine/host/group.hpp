#pragma once

#include <allsync/engine/call.hpp>
#include <allsync/engine/disagreement.hpp>
#include <allsync/engine/host/complaint.hpp>
#include <allsync/engine/host/family.hpp>
#include <allsync/engine/host/transport.hpp>
#include <allsync/engine/timeout.hpp>
#include <allsync/tensor/error.hpp>
#include <allsync/tensor/text.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace allsync::host {

/// One rank's end of a group, which runs checked collectives on host memory. Every engine has one behind each
/// communicator. `checked_group` does the work, so only the files that make groups compile it.
class group : public std::enable_shared_from_this<group> {
public:
  group(std::shared_ptr<family> relatives, membership members, std::shared_ptr<detail::timeout_setting> timeout,
        std::unique_ptr<transport> messages)
      : family_(std::move(relatives)), members_(std::move(members)), timeout_(std::move(timeout)),
        messages_(std::move(messages)) {}
  group(const group&) = delete;
  group& operator=(const group&) = delete;
  virtual ~group() = default;

  /// Whether the last call with slices could have been guessed. It is the same on all ranks.
  bool expects_equal_slices = true;

  int rank() const { return members_.rank; }
  int size() const { return static_cast<int>(members_.ranks.size()); }
  const membership& members() const { return members_; }
  int host_of(int member) const { return family_->hosts[members_.ranks[member]]; }
  bool spans_hosts() const {
    return std::any_of(members_.ranks.begin(), members_.ranks.end(),
                       [&](int member) { return family_->hosts[member] != host_of(0); });
  }
  int local_rank() const {
    int neighbours_before = 0;
    for (int member = 0; member < rank(); ++member) {
      neighbours_before += host_of(member) == host_of(rank()) ? 1 : 0;
    }
    return neighbours_before;
  }

  const std::shared_ptr<family>& relatives() const { return family_; }
  const std::shared_ptr<detail::timeout_setting>& timeout() const { return timeout_; }
  transport* messages() const { return messages_.get(); }

  /// Runs this group's non-blocking calls.
  detail::worker& background() { return background_; }
  bool allows_threads() const { return !messages_ || messages_->allows_threads(); }

  /// `board_memory` is for the members on this host. Without any, or with members elsewhere, they need `messages`.
  virtual void meet_in(std::shared_ptr<segment> board_memory) = 0;
  virtual bool has_board() const = 0;
  virtual const char* path_name(bool is_library_memory) const = 0;

  virtual std::uint64_t calls() const = 0;
  void set_id(std::uint64_t id) { members_.id = id; }
  /// The same on all ranks at any one call, and never the same twice.
  std::uint64_t fresh_id() const { return detail::mix(members_.id, calls()) | 1; }

  /// Compares the call between the ranks, and so is a barrier too.
  virtual void agree(const detail::call& call) = 0;
  virtual void broadcast(const detail::call& call, const sequence& data, int root) = 0;
  virtual void reduce(const detail::call& call, const reduce_job& job) = 0;
  virtual void gather(const detail::call& call, const gather_job& job) = 0;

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
    share_bytes(call, &mine, sizeof mine, all.data());
  }

  /// Every rank's text, in rank order.
  virtual std::vector<std::string> share_text(const detail::call& call, std::string_view mine) = 0;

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

  /// Runs a part of `call` that the peers cannot finish without this rank. If it throws, the group is spent.
  template <std::invocable Work>
  void guard(const detail::call& call, Work work) {
    run_guarded(call, std::ref(work)); // a reference needs no allocation
  }

  /// The ranks of the world that are known to have died or failed. Any thread may ask.
  virtual std::vector<int> failed_ranks() const = 0;
  /// The lines that end an error. Any thread may ask.
  virtual std::string last_calls() const = 0;
  /// Tells the peers and the engine that this rank is lost to the group. Any thread may do so.
  virtual void announce_failure(const char* reason) = 0;

  /// The start of every error's text: "allsync: allreduce in the world (ranks 0-3): ".
  [[gnu::cold]] std::string context(const detail::call& call) const {
    const std::string scope = detail::text({"scope ", detail::quote(call.scope.text)});
    return detail::text({"allsync: ", call.name.text, " in ", call.scope.text.empty() ? members_.name : scope, " (",
                         detail::name_ranks(members_.ranks), "): "});
  }

private:
  virtual void share_bytes(const detail::call& call, const void* mine, std::size_t bytes, void* all) = 0;
  virtual void run_guarded(const detail::call& call, const std::function<void()>& work) = 0;

  std::shared_ptr<family> family_;
  membership members_;
  std::shared_ptr<detail::timeout_setting> timeout_;
  std::unique_ptr<transport> messages_;
  detail::worker background_{allows_threads()};
};

} // namespace allsync::host
