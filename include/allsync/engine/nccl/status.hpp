#pragma once

#include <allsync/tensor/error.hpp>
#include <allsync/tensor/text.hpp>

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <string>

static_assert(NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 7), "allsync: the NCCL engine needs NCCL 2.28.7 or later.");

namespace allsync::nccl {

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_status(cudaError_t status, const char* function) {
  static_cast<void>(cudaGetLastError()); // we report it, so the program's next check should not
  throw error(detail::text({"allsync: ", function, " failed: ", cudaGetErrorString(status)}));
}

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_status(ncclResult_t status, const char* function) {
  const std::string message =
      detail::text({"allsync: ", function, " failed: ", ncclGetErrorString(status), ": ", ncclGetLastError(nullptr)});
  if (status == ncclRemoteError) {
    throw peer_error(message);
  }
  throw error(message);
}

inline void check(cudaError_t status, const char* function) {
  if (status != cudaSuccess) [[unlikely]] {
    throw_status(status, function);
  }
}

inline void check(ncclResult_t status, const char* function) {
  if (status != ncclSuccess) [[unlikely]] {
    throw_status(status, function);
  }
}

} // namespace allsync::nccl
