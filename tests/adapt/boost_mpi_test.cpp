#include "../support/mpi_world.hpp"

#include <allsync/adapt/boost_mpi.hpp>

TEST_CASE("a Boost.MPI communicator is accepted") {
  const boost::mpi::communicator half = boost::mpi::communicator().split(test::mpi_world().rank() % 2);
  const as::mpi::communicator comm(half);
  CHECK(comm.rank() == half.rank());
  CHECK(as::allreduce_value(comm, 1, as::sum) == half.size());
}
