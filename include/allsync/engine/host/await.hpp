#pragma once

#include <allsync/engine/call_watch.hpp>
#include <allsync/engine/waiter.hpp>

namespace allsync::host {

/// How a transport waits for a message from `peer`. Returns false if the time runs out first.
template <class Done>
[[nodiscard]] bool await(detail::lookout& watch, int peer, Done is_done) {
  using phase = detail::waiter::phase;
  const detail::call_watch::wait timed(peer);
  detail::waiter pace(watch.time_limit(), false);
  for (phase now = phase::spinning; !is_done(); now = pace.pause()) {
    if (now == phase::expired) {
      return false;
    }
    if (now == phase::idle) {
      watch.look_around();
    }
  }
  return true;
}

} // namespace allsync::host
