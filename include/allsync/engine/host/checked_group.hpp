#pragma once

#include <allsync/engine/host/guarded_group.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::host {

/// Numbers and records each call, runs it on the path, and explains it if the ranks disagree.
///
/// Without `noinline`, GCC would guess at these overrides, and compile them in every file that makes a call.
class checked_group final : public guarded_group {
public:
  [[gnu::cold]] checked_group(std::shared_ptr<family> kin, membership who,
                              std::shared_ptr<detail::timeout_setting> limit, std::unique_ptr<transport> link,
                              std::shared_ptr<segment> board_memory)
      : guarded_group(std::move(kin), std::move(who), std::move(limit), std::move(link)) {
    meet_in(std::move(board_memory));
  }

  std::uint64_t calls() const override { return calls_; }

  [[gnu::noinline]] void agree(const detail::call& call) override {
    run(call, [&](path& on, ticket entry) { return on.agree(entry); });
  }
  [[gnu::noinline]] void broadcast(const detail::call& call, const sequence& data, int root) override {
    run(call, [&](path& on, ticket entry) { return on.broadcast(entry, data, root); });
  }
  [[gnu::noinline]] void reduce(const detail::call& call, const reduce_job& job) override {
    run(call, [&](path& on, ticket entry) { return on.reduce(entry, job); });
  }
  [[gnu::noinline]] void gather(const detail::call& call, const gather_job& job) override {
    run(call, [&](path& on, ticket entry) { return on.gather(entry, job); });
  }

  [[gnu::cold]] std::vector<std::string> share_text(const detail::call& call, std::string_view mine) override {
    std::vector<std::string> all;
    run(call, [&](path& on, ticket entry) { return gather_text(on, entry, mine, all); });
    return all;
  }

private:
  static sequence bytes_at(const void* first, std::size_t bytes) { return sequence({first, dtype::uint8, bytes}); }

  [[gnu::noinline]] void share_bytes(const detail::call& call, const void* mine, std::size_t bytes,
                                     void* all) override {
    const detail::partition slices(bytes * size(), size(), 1);
    gather(call, {bytes_at(mine, bytes), bytes_at(all, slices.total()), slices});
  }

  template <class Algorithm>
  void run(const detail::call& call, Algorithm algorithm) {
    bool agreed = false;
    use_path(call, [&](path& on) {
      const std::uint64_t digest = call.digest();
      const journal& history = relatives()->record->own();
      const std::size_t entry = history.begin(call, digest, ++calls_, members());
      const std::unique_ptr<detail::call_watch> watch = is_watched() ? start_watch(call) : nullptr;
      if (call.refusal == nullptr) [[likely]] {
        agreed = algorithm(
            on, ticket{call.guess == nullptr ? digest : detail::mix(digest + 1, call.guess->value), call.is_checked});
      } else {
        on.agree({detail::call::refused});
      }
      history.end(entry, calls_);
    });
    if (!agreed) [[unlikely]] {
      if (call.guess == nullptr) {
        explain_mismatch(call);
      }
      call.guess->is_wrong = true;
      --calls_; // a peer that is in another call has made only one
    }
  }

  [[gnu::cold]] std::unique_ptr<detail::call_watch> start_watch(const detail::call& call) const {
    return std::make_unique<detail::call_watch>(call.name.text, call_record(call, calls_, members()).describe(),
                                                members().ranks, relatives()->trace_row);
  }

  [[gnu::cold]] bool gather_text(path& on, ticket entry, std::string_view mine, std::vector<std::string>& all) const {
    std::vector<std::size_t> offsets(members().ranks.size() + 1);
    const std::size_t length = mine.size();
    const detail::partition lengths(sizeof length * size(), size(), 1);
    if (!on.gather(entry, {bytes_at(&length, sizeof length), bytes_at(&offsets[1], lengths.total()), lengths})) {
      return false;
    }
    for (int member = 0; member < size(); ++member) {
      offsets[member + 1] += offsets[member];
    }
    std::string joined(offsets.back(), '\0');
    if (!joined.empty()) {
      on.gather({entry.digest, true},
                {bytes_at(mine.data(), length), bytes_at(joined.data(), joined.size()), detail::partition(offsets)});
    }
    for (int member = 0; member < size(); ++member) {
      all.push_back(joined.substr(offsets[member], offsets[member + 1] - offsets[member]));
    }
    return true;
  }

  [[noreturn, gnu::cold]] void explain_mismatch(const detail::call& call) {
    std::vector<std::string> calls;
    std::vector<std::string> histories;
    use_path(call, [&](path& on) {
      constexpr ticket explaining{detail::digest_of("explaining a disagreement")};
      while (!gather_text(on, explaining, detail::spell_out(call), calls)) {
        // A peer that had guessed tries once more before it comes here.
      }
      gather_text(on, explaining, relatives()->record->own().read().describe(), histories);
    });
    throw mismatch_error(context(call) + detail::explain_disagreement(members().ranks, calls) +
                         list_last_calls(members().ranks, histories));
  }

  std::uint64_t calls_ = 0;
};

} // namespace allsync::host
