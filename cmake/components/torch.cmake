# libtorch's package enables languages and sets flags, so it is looked up only by the user, or where this component is
# named: see allsync-config.cmake.
set(needs torch)
set(needs_in_words "libtorch (set CMAKE_PREFIX_PATH; a parent project must find Torch first)")

# It also makes the language standard binding for CUDA, and CMake knows nvcc's flag for C++20 only from 3.25.2.
if(TARGET torch_cuda AND CMAKE_VERSION VERSION_LESS 3.25.2)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
endif()
