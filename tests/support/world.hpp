#pragma once

// The common suite is written against `test::world_type`, and runs on every engine. The host engines share one
// communicator type, so they share the suite's object files too, and differ only in their main program.

#ifdef TEST_ON_GPUS
#include "gpu_engine.cuh"
#else
#include "host_engine.hpp"
#endif

#include <doctest/doctest.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

namespace test {

/// Runs `body` on every rank of each world that this test program has.
void on_every_world(const std::function<void(world_type&)>& body);

/// Runs `body` on the first `ranks` ranks of each world that has so many.
inline void on_ranks(int ranks, const std::function<void(world_type&)>& body) {
  on_every_world([&](world_type& world) {
    if (world.size() == ranks) {
      body(world);
    } else if (world.size() > ranks) {
      if (auto part = first_ranks(world, ranks)) {
        body(*part);
      }
    }
  });
}

/// Checks that `action` throws an `Error` whose text has all of `phrases`.
template <class Error = as::mismatch_error>
void check_throws(const std::function<void()>& action, std::initializer_list<std::string_view> phrases) {
  try {
    action();
    FAIL_CHECK("nothing was thrown; expected: " << std::string(*phrases.begin()));
  } catch (const Error& thrown) {
    const std::string message = thrown.what();
    for (const std::string_view phrase : phrases) {
      CHECK_MESSAGE(message.find(phrase) != std::string::npos, message << "\nlacks: " << std::string(phrase));
    }
  }
}

struct task : as::scope<"task"> {};
struct backbone : as::scope<"backbone"> {};
struct neck : as::scope<"neck"> {};

} // namespace test
