#include <allsync/allsync.hpp>

int main() try {
  allsync::threads::run(2, [](auto& world) {
    if (allsync::allreduce_value(world, world.rank() + 1, allsync::sum) != 3) {
      throw allsync::error("the sum is wrong");
    }
  });
} catch (...) {
  return 1;
}
