#pragma once

#include <allsync/collective/target.hpp>

namespace allsync {

/// Returns once every rank has called it. It orders the ranks' host threads, and does not wait for a GPU stream.
template <communicator Communicator>
void barrier(const Communicator& comm) {
  comm.control().agree({"barrier"});
}

template <class Scope = global, topology_type Topology>
void barrier(const Topology& topo) {
  barrier(group<Scope>(topo));
}

} // namespace allsync
