#pragma once

#include "world.hpp"

#include <allsync/mpi.hpp>

namespace test {

as::mpi::communicator& mpi_world();

} // namespace test
