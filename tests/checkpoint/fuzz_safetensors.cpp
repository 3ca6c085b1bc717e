// A libFuzzer target for the safetensors reader: see docs/checkpoints.md.
#include "read_all.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <string>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const int memory = ::memfd_create("input", 0);
  if (::ftruncate(memory, 0) != 0 || ::pwrite(memory, data, size, 0) != static_cast<ssize_t>(size) ||
      test::read_all("/proc/self/fd/" + std::to_string(memory)).value_or(0) > size) {
    std::abort();
  }
  return 0;
}
