// Pairs of functions whose generated code same_code.cmake compares: a call with as::direct, and the same by hand.
#include <allsync/mpi.hpp>

#include <cstdlib>
#include <span>

namespace as = allsync;

struct neck : as::scope<"neck"> {};
using topology = as::topology<as::mpi::communicator, neck>;

/// A careful hand-written call checks its count, its status, and that the rank has the group.
#define BY_HAND(condition, call)                                                                                       \
  if (!(condition) || data.size() > INT32_MAX || (call) != MPI_SUCCESS) {                                              \
    std::abort();                                                                                                      \
  }

extern "C" {

void direct_allreduce(const as::mpi::communicator& comm, std::span<float> data) {
  as::allreduce(comm, data, as::sum, as::direct);
}
void by_hand_allreduce(const MPI_Comm& comm, std::span<float> data) {
  BY_HAND(true, MPI_Allreduce(MPI_IN_PLACE, data.data(), static_cast<int>(data.size()), MPI_FLOAT, MPI_SUM, comm))
}

void direct_broadcast(const as::mpi::communicator& comm, std::span<float> data) {
  as::broadcast(comm, data, as::direct);
}
void by_hand_broadcast(const MPI_Comm& comm, std::span<float> data) {
  BY_HAND(true, MPI_Bcast(data.data(), static_cast<int>(data.size()), MPI_FLOAT, 0, comm))
}

void direct_scoped_allreduce(const topology& topo, std::span<float> data) {
  as::allreduce(topo, as::shared<neck>(data), as::sum, as::direct);
}
void by_hand_scoped_allreduce(const MPI_Comm& comm, std::span<float> data) {
  BY_HAND(comm != MPI_COMM_NULL,
          MPI_Allreduce(MPI_IN_PLACE, data.data(), static_cast<int>(data.size()), MPI_FLOAT, MPI_SUM, comm))
}

void direct_scoped_broadcast(const topology& topo, std::span<float> data) {
  as::broadcast(topo, as::shared<neck>(data), as::direct);
}
void by_hand_scoped_broadcast(const MPI_Comm& comm, std::span<float> data) {
  BY_HAND(comm != MPI_COMM_NULL, MPI_Bcast(data.data(), static_cast<int>(data.size()), MPI_FLOAT, 0, comm))
}
}
