#pragma once

#include <allsync/engine/disagreement.hpp>
#include <allsync/engine/waiter.hpp>

#include <span>
#include <string>
#include <string_view>
#include <vector>

// Puts a failed call into words.
namespace allsync::host {

/// The failure's ranks are those of the world.
[[gnu::cold]] inline std::string explain(const detail::wait_failure& failure, seconds timeout) {
  using cause = detail::wait_failure::cause;
  using detail::text;
  const std::string who = failure.ranks.empty() ? "a peer" : detail::name_ranks(failure.ranks);
  if (detail::task::is_current_cancelled()) {
    return "it was dropped before it had finished; wait for a request or a step before destroying it";
  }
  const std::string origin = failure.first_error.empty() ? "" : ". The first error was: " + failure.first_error;
  switch (failure.why) {
  case cause::timeout:
    return text({"timed out after ", static_cast<long long>(timeout.count() * 1000), " ms, waiting for ", who});
  case cause::peer_gave_up: return text({who, " gave up waiting for this rank", origin});
  case cause::out_of_step: return who + " is making another call; one of the ranks has skipped or swapped a call";
  default: return text({who, " died, failed or left without making this call", origin});
  }
}

/// The lines that end an error, from each rank's history. An empty one is of a rank that could not be reached.
[[gnu::cold]] inline std::string list_last_calls(std::span<const int> ranks, std::span<const std::string> histories) {
  std::vector<std::string_view> lines;
  for (const std::string& history : histories) {
    lines.push_back(history.empty() ? "no answer (not waiting in allsync, dead or cut off)"
                                    : std::string_view(history));
  }
  return "\nLast calls, oldest first:\n  " + detail::who_has_what(ranks, lines, ": ", ": ", "\n  ");
}

} // namespace allsync::host
