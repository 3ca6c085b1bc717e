#pragma once

#include <allsync/tensor/error.hpp>

#include <exception>
#include <string>
#include <string_view>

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

} // namespace allsync::host
