#pragma once

#include <allsync/mpi.hpp>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace as = allsync;

/// One run of a program that goes wrong. Each rank writes what it saw to a file of its own, which `check` reads: a
/// launcher may drop the output of a job that is aborted.
struct scenario {
  std::string_view name;
  std::string_view variant;
  std::string folder;

  static int rank() {
    static const int own = [] {
      int found = 0;
      MPI_Comm_rank(MPI_COMM_WORLD, &found);
      return found;
    }();
    return own;
  }

  void say(std::initializer_list<as::detail::text_part> parts) const {
    std::FILE* const file = std::fopen(as::detail::text({folder, "/", rank()}).c_str(), "a");
    std::fputs((as::detail::text(parts) + "\n").c_str(), file);
    std::fclose(file);
  }
};

inline long long milliseconds_now() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

inline void require(bool holds, const char* what) {
  if (!holds) {
    throw std::logic_error(std::string("WRONG: ") + what);
  }
}
