// The wrapper's suite, the example and the benchmark as one program, since each file that includes libtorch takes a
// minute to compile. The first argument "example" or "bench" runs those.

#ifdef TEST_CUDA_HEADER
#include <allsync/adapt/torch_cuda.hpp>
#endif

#include "gradient_test.cpp"
#include "host_test.cpp"
#include "sharing_test.cpp"
#include "training_test.cpp"

#define main suite_main
#include "../support/threads_main.cpp"
#undef main
#define main example_main
#include "../../examples/torch/main.cpp"
#undef main
#define main bench_main
#include "../../bench/torch/main.cpp"
#undef main

int main(int argc, char** argv) {
  const std::string_view part = argc > 1 ? argv[1] : "";
  return part == "example" ? example_main(argc - 1, argv + 1)
         : part == "bench" ? bench_main(argc - 1, argv + 1)
                           : suite_main(argc, argv);
}
