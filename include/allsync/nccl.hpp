#pragma once

// The core and the NCCL engine. It needs no MPI.

#include <allsync/allsync.hpp>
#include <allsync/engine/nccl/communicator.hpp>
#include <allsync/engine/nccl/id_file.hpp>
#include <allsync/engine/nccl/world.hpp>

#ifdef __CUDACC__
#include <allsync/train/optim/gpu_updater.cuh>
#endif
