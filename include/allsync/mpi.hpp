#pragma once

// The core and the MPI engine.

#include <allsync/allsync.hpp>
#include <allsync/engine/mpi/communicator.hpp>
#include <allsync/engine/mpi/environment.hpp>
