#pragma once

#include <allsync/tensor/error.hpp>
#include <allsync/tensor/text.hpp>

#include <mpi.h>

#include <array>

namespace allsync::mpi {

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_status(int status, const char* function) {
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(status, reason.data(), &length);
  throw error(detail::text({"allsync: ", function, " failed: ", reason.data()}));
}

inline void check(int status, const char* function) {
  if (status != MPI_SUCCESS) [[unlikely]] {
    throw_status(status, function);
  }
}

inline bool is_started() {
  int flag = 0;
  MPI_Initialized(&flag);
  return flag != 0;
}

inline bool is_finalized() {
  int flag = 0;
  MPI_Finalized(&flag);
  return flag != 0;
}

/// MPI aborts a program that calls it at the wrong time, so we look first.
inline void require_running() {
  if (!is_started()) {
    throw error("allsync: MPI has not been started; make an as::mpi::environment first");
  }
  if (is_finalized()) {
    throw error("allsync: MPI has been finalized; keep the as::mpi::environment alive for as long as you communicate");
  }
}

} // namespace allsync::mpi
