#include <allsync/mpi.hpp>

namespace as = allsync;

int main(int argc, char** argv) try {
  const as::mpi::environment environment(argc, argv);
  return as::allreduce_value(as::mpi::world(), 7, as::sum) == 7 ? 0 : 1;
} catch (...) {
  return 2;
}
