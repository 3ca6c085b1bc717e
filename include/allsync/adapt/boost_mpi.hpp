#pragma once

#include <allsync/mpi.hpp>

#include <boost/mpi/communicator.hpp>

#include <concepts>

/// Lets `as::mpi::communicator` be made from a `boost::mpi::communicator`.
template <std::derived_from<boost::mpi::communicator> BoostCommunicator>
struct allsync::mpi::native_handle<BoostCommunicator> {
  static MPI_Comm get(const boost::mpi::communicator& comm) { return comm; }
};
