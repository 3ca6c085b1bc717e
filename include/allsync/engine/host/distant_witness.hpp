#pragma once

#include <allsync/engine/host/transport.hpp>
#include <allsync/engine/host/witness.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace allsync::host {

/// A witness that also reaches ranks on other hosts, as long as they are waiting in some call of this world. Nothing is
/// sent until a call fails.
class distant_witness final : public witness {
public:
  distant_witness(std::shared_ptr<segment> journals, std::vector<int> neighbours, int rank,
                  std::unique_ptr<mailbox> mail, seconds time_to_answer)
      : witness(std::move(journals), std::move(neighbours), rank), rank_(rank), mail_(std::move(mail)),
        time_to_answer_(time_to_answer) {}

  void listen(const membership& waiting) override {
    const std::scoped_lock lock(mutex_);
    read_mail();
    if (const auto found = failures_.find(waiting.id); found != failures_.end()) {
      const auto member = std::lower_bound(waiting.ranks.begin(), waiting.ranks.end(), found->second.sender);
      throw detail::wait_failure{detail::wait_failure::cause::peer_gone,
                                 {static_cast<int>(member - waiting.ranks.begin())},
                                 std::string(found->second.reason.get())};
    }
  }

  [[gnu::cold]] void report_failure(const membership& failed, std::span<const int> missing,
                                    std::string_view reason) override {
    const std::vector<int> asked = recipients(failed, missing);
    std::unique_lock lock(mutex_);
    letter notice{rank_, failed.id, {}, own().read()};
    notice.reason.assign(reason);
    for (const int rank : asked) {
      if (!failures_.contains(failed.id)) { // what we have from it is about some earlier failure
        histories_.erase(rank);
      }
      mail_->send(rank, std::as_bytes(std::span(&notice, 1)));
    }
    const auto deadline = std::chrono::steady_clock::now() + time_to_answer_;
    while (read_mail(), !std::all_of(asked.begin(), asked.end(), [&](int rank) { return histories_.contains(rank); }) &&
                            std::chrono::steady_clock::now() < deadline && !detail::task::is_current_cancelled()) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      lock.lock();
    }
  }

  std::string last_calls_of(int rank) override {
    const std::scoped_lock lock(mutex_);
    const auto found = histories_.find(rank);
    return found != histories_.end() ? found->second.describe() : witness::last_calls_of(rank);
  }

private:
  /// Each rank that is told tells as many others, so a large group need not send a letter for every pair.
  static constexpr std::size_t most_recipients = 64;

  struct letter {
    std::int64_t sender;
    std::uint64_t failed_group; ///< 0 in an answer.
    short_text<256> reason;
    call_history history;
  };

  std::vector<int> recipients(const membership& failed, std::span<const int> missing) const {
    std::vector<int> candidates(missing.begin(), missing.end());
    std::rotate_copy(failed.ranks.begin(), failed.ranks.begin() + failed.rank, failed.ranks.end(),
                     std::back_inserter(candidates));
    std::vector<int> chosen;
    for (const int rank : candidates) {
      if (chosen.size() < most_recipients && !is_neighbour(rank) &&
          std::count(chosen.begin(), chosen.end(), rank) == 0) {
        chosen.push_back(rank);
      }
    }
    return chosen;
  }

  void read_mail() {
    for (letter got{}; mail_->receive(std::as_writable_bytes(std::span(&got, 1)));) {
      histories_[static_cast<int>(got.sender)] = got.history;
      if (got.failed_group != 0) {
        failures_.try_emplace(got.failed_group, got);
        const letter answer{rank_, 0, {}, own().read()};
        mail_->send(static_cast<int>(got.sender), std::as_bytes(std::span(&answer, 1)));
      }
    }
  }

  int rank_;
  std::unique_ptr<mailbox> mail_;
  seconds time_to_answer_;
  std::mutex mutex_;
  std::map<int, call_history> histories_;    ///< By rank.
  std::map<std::uint64_t, letter> failures_; ///< By group: the first that was reported.
};

} // namespace allsync::host
