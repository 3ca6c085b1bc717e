#pragma once

#include <allsync/engine/host/communicator.hpp>
#include <allsync/engine/nccl/launch.hpp>
#include <allsync/engine/nccl/transport.hpp>

#include <concepts>

namespace allsync::nccl {

/// All ranks of a job that runs without MPI, as a host communicator to start an `nccl::communicator` from. It selects
/// this rank's GPU.
///
/// `share_id(id, place)` is called on every rank, and must bring rank 0's `id` to the others. `id_file` is one such.
template <std::invocable<ncclUniqueId&, const launch&> ShareId>
host::communicator world(ShareId&& share_id, seconds timeout = default_timeout,
                         const launch& place = launch::from_environment()) {
  const detail::timeout_setting limit(timeout);
  select_gpu(place.local_rank);
  ncclUniqueId id{};
  if (place.rank == 0) {
    check(ncclGetUniqueId(&id), "ncclGetUniqueId");
  }
  share_id(id, place);

  ncclComm_t comm = nullptr;
  ncclConfig_t config = transport::config();
  const ncclResult_t status = ncclCommInitRankConfig(&comm, place.size, id, place.rank, &config);
  check(status == ncclInProgress ? ncclSuccess : status, "ncclCommInitRankConfig");
  const auto give_up = [&] { std::make_shared<link>(comm, link::ownership::owned)->stop(); };
  try {
    wait_until_enqueued(comm, "NCCL start-up", limit);
  } catch (const detail::wait_failure&) {
    give_up();
    throw timeout_error("allsync: NCCL start-up timed out: a rank did not start, or cannot reach rank 0");
  } catch (const error& problem) {
    give_up();
    throw error(detail::text({problem.what(), ". Each rank needs a GPU of its own, so start at most one for each; "
                                              "NCCL_DEBUG=WARN shows other causes"}));
  }
  return host::communicator(start_control(comm, timeout));
}

} // namespace allsync::nccl
