#pragma once

#include <allsync/tensor/error.hpp>
#include <allsync/tensor/text.hpp>

#include <mpi.h>

#include <array>
#include <string>

namespace allsync::mpi {

[[gnu::cold]] inline std::string describe_status(int status) {
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(status, reason.data(), &length);
  return reason.data();
}

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_status(int status, const char* function) {
  throw error(detail::text({"allsync: ", function, " failed: ", describe_status(status)}));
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

inline bool allows_any_thread() {
  int level = MPI_THREAD_SINGLE;
  return !is_finalized() && MPI_Query_thread(&level) == MPI_SUCCESS && level == MPI_THREAD_MULTIPLE;
}

/// Whether this thread may, without the program's leave.
inline bool may_call_mpi() {
  int is_main = 0;
  return allows_any_thread() || (!is_finalized() && MPI_Is_thread_main(&is_main) == MPI_SUCCESS && is_main != 0);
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
