#include "nccl_plain.hpp"

namespace as = allsync;

void test::mean_and_broadcast_without_nvcc(const as::nccl::communicator& gpus, float* data, int count) {
  as::allreduce(gpus, as::device_view(data, {count}), as::mean);
  as::broadcast(gpus, as::device_view(data, {count}));
}

test::traffic& test::nccl_traffic() {
  thread_local traffic counted;
  return counted;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" {
decltype(ncclAllReduce) __real_ncclAllReduce;
decltype(ncclAllGather) __real_ncclAllGather;
decltype(ncclSend) __real_ncclSend;

ncclResult_t __wrap_ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                                  ncclComm_t comm, cudaStream_t stream) {
  ++test::nccl_traffic().allreduces;
  return __real_ncclAllReduce(in, out, count, type, op, comm, stream);
}

// The library sends and gathers bytes, so the counts below are bytes.
ncclResult_t __wrap_ncclAllGather(const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
                                  cudaStream_t stream) {
  test::nccl_traffic().bytes_sent += count * (as::nccl::place_in(comm).size - 1);
  return __real_ncclAllGather(in, out, count, type, comm, stream);
}

ncclResult_t __wrap_ncclSend(const void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                             cudaStream_t stream) {
  test::nccl_traffic().bytes_sent += count;
  return __real_ncclSend(data, count, type, peer, comm, stream);
}
}
// NOLINTEND(bugprone-reserved-identifier)
