#pragma once

#include "world.hpp"

#include <allsync/mpi.hpp>

namespace test {

as::mpi::communicator& mpi_world();

/// In place of the suite, for the arguments: fault FOLDER NAME VARIANT.
int play_fault(int argc, char** argv);

} // namespace test
