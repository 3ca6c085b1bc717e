#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/engine/nccl/gpu.hpp>
#include <allsync/engine/nccl/link.hpp>
#include <allsync/engine/nccl/queue.hpp>

#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <vector>

// Makes NCCL communicators over the ranks of a host group.
namespace allsync::nccl {

/// NCCL takes processes with different values of this to be on different hosts.
inline std::string declared_host() {
  const char* name = std::getenv("NCCL_HOSTID");
  return name != nullptr ? name : "";
}

/// Collective. Throws on every rank unless each has a GPU of its own.
[[gnu::cold]] inline void require_a_gpu_each(host::group& world, const detail::call& call) {
  std::string identity;
  world.fail_together(call, [&] {
    gpu_count();
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, current_gpu()), "cudaGetDeviceProperties");
    identity = std::string(properties.uuid.bytes, sizeof properties.uuid.bytes) + declared_host();
  });
  const std::vector<std::string> identities = world.share_text(call, identity);
  std::map<std::string, std::vector<int>> users;
  for (int rank = 0; rank < world.size(); ++rank) {
    users[identities[rank]].push_back(world.members().ranks[rank]);
  }
  for (const auto& [gpu, ranks] : users) {
    if (ranks.size() > 1) {
      throw error(world.context(call) + detail::name_ranks(ranks) +
                  " use the same GPU. Start at most one rank for each GPU, and call "
                  "as::nccl::select_gpu(world.local_rank()) on each before making its stream");
    }
  }
}

/// Collective. The checks come first, and are the timed rendezvous before NCCL's blocking call.
[[gnu::cold]] inline std::shared_ptr<link> connect(host::group& world) {
  const detail::call call{"NCCL start-up"};
  require_a_gpu_each(world, call);
  ncclUniqueId id{};
  world.fail_together(call, [&] { check(world.rank() == 0 ? ncclGetUniqueId(&id) : ncclSuccess, "ncclGetUniqueId"); });
  const host::sequence id_bytes(view(id.internal, sizeof id.internal));
  world.broadcast(call, id_bytes, 0);
  std::shared_ptr<link> connection;
  world.fail_together(call, [&] {
    ncclComm_t comm = nullptr;
    check(ncclCommInitRank(&comm, world.size(), id, world.rank()), "ncclCommInitRank");
    connection = std::make_shared<link>(comm, link::ownership::owned);
  });
  return connection;
}

struct place {
  int rank = 0;
  int size = 0;
  int gpu = 0;
};

inline place place_in(ncclComm_t comm) {
  place found;
  check(ncclCommUserRank(comm, &found.rank), "ncclCommUserRank");
  check(ncclCommCount(comm, &found.size), "ncclCommCount");
  check(ncclCommCuDevice(comm, &found.gpu), "ncclCommCuDevice");
  return found;
}

/// Collective.
[[gnu::cold]] inline std::shared_ptr<link> borrow(host::group& world, ncclComm_t comm) {
  std::shared_ptr<link> connection;
  world.fail_together({"borrowing an ncclComm_t"}, [&] {
    const place found = place_in(comm);
    if (found.rank != world.rank() || found.size != world.size()) {
      throw error(detail::text({"it is rank ", found.rank, " of ", found.size, " in NCCL, but rank ", world.rank(),
                                " of ", world.size(), " in the host communicator"}));
    }
    const on_gpu current(found.gpu);
    connection = std::make_shared<link>(comm, link::ownership::borrowed);
  });
  return connection;
}

/// Collective over `parent`. Null for a negative color.
[[gnu::cold]] inline ncclComm_t split_comm(const queue& parent, int color, ncclConfig_t* config) {
  // A non-blocking split writes its result later, even after we have given up on it.
  static thread_local ncclComm_t part = nullptr;
  part = nullptr;
  parent.check(ncclCommSplit(parent.comm, color < 0 ? NCCL_SPLIT_NOCOLOR : color, 0, &part, config), "ncclCommSplit");
  wait_until_enqueued(parent.comm, "ncclCommSplit", *parent.timeout);
  if (part != nullptr) {
    wait_until_enqueued(part, "ncclCommSplit", *parent.timeout);
  }
  return part;
}

} // namespace allsync::nccl
