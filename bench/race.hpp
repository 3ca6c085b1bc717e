#pragma once

#include "report.hpp"

#include <allsync/allsync.hpp>

#include <chrono>
#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

namespace as = allsync;

struct contender {
  std::string name;
  std::function<void()> prepare; ///< Rewrites the input; not timed.
  std::function<void()> run;
  std::function<bool(int calls)> is_right; ///< Checks the result of `calls` runs since `prepare`.
};

/// Times the contenders in turn, round after round, so that a noisy machine treats them alike. A sample is the time of
/// the slowest rank for `calls` back-to-back runs, divided by `calls`.
inline timings race(const as::host::communicator& world, const std::vector<contender>& contenders, int calls,
                    as::seconds budget) {
  using clock = std::chrono::steady_clock;
  constexpr int warm_up_rounds = 2;
  std::vector<std::vector<double>> samples(contenders.size());
  const clock::time_point start = clock::now();
  const auto goes_on = [&](int round) {
    const as::seconds spent = clock::now() - start;
    return round < (spent < std::chrono::seconds(5) ? 9 : 3) || spent < budget;
  };
  for (int round = -warm_up_rounds; as::allreduce_value(world, goes_on(round), as::logical_or); ++round) {
    for (std::size_t turn = 0; turn < contenders.size(); ++turn) {
      const std::size_t index = (turn + static_cast<std::size_t>(round + warm_up_rounds)) % contenders.size();
      const contender& entrant = contenders[index];
      // An untimed pass first, so that no contender inherits the caches of another.
      entrant.prepare();
      entrant.run();
      entrant.prepare();
      as::barrier(world); // the first absorbs a long wait, so that all ranks are awake and leave the second together
      as::barrier(world);
      const clock::time_point begin = clock::now();
      for (int call = 0; call < calls; ++call) {
        entrant.run();
      }
      const std::chrono::duration<double, std::micro> taken = clock::now() - begin;
      const double slowest = as::allreduce_value(world, taken.count() / calls, as::max);
      if (round >= 0) {
        samples[index].push_back(slowest);
      } else if (!entrant.is_right(calls)) {
        throw std::runtime_error(entrant.name + " gave a wrong result");
      }
    }
  }
  timings medians;
  for (std::size_t index = 0; index < contenders.size(); ++index) {
    medians.emplace_back(contenders[index].name, median(samples[index]));
  }
  return medians;
}

} // namespace bench
