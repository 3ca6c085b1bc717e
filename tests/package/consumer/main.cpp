#include <allsync/mpi.hpp>

// Each component must bring its dependency's headers and library. The suite tests what allsync does with them.
#ifdef WITH_NCCL
#include <allsync/engine/nccl/status.hpp>
#endif
#ifdef WITH_CHECKPOINT
#include <nlohmann/json_fwd.hpp>
#endif
#ifdef WITH_HDF5
#include <hdf5.h>
#endif
#ifdef WITH_LAYOUT
#include <yaml-cpp/emitter.h>
#endif

namespace as = allsync;

int main(int argc, char** argv) try {
  const as::mpi::environment environment(argc, argv);
  bool works = as::allreduce_value(as::mpi::world(), 7, as::sum) == 7;
#ifdef WITH_NCCL
  int version = 0;
  works = works && ncclGetVersion(&version) == ncclSuccess && cudaGetErrorName(cudaSuccess) != nullptr;
#endif
#ifdef WITH_HDF5
  works = works && H5open() >= 0;
#endif
#ifdef WITH_LAYOUT
  works = works && YAML::Emitter().good();
#endif
  return works ? 0 : 1;
} catch (...) {
  return 2;
}
