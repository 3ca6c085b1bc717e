#pragma once

#include <allsync/mpi.hpp>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>
#include <thread>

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

  /// A rank that ends after an error aborts the job, so it first lets ranks 0 and 2 have their say.
  void wait_for_survivors() const {
    for (const char* survivor : {"/0", "/2"}) {
      for (std::string said; said.find("ended by") == std::string::npos;
           std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
        std::getline(std::ifstream(folder + survivor), said, '\0');
      }
    }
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
