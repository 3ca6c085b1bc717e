# NCCL ships no CMake package.
find_package(CUDAToolkit QUIET)
set(hints ${NCCL_ROOT} $ENV{NCCL_ROOT} ${CUDAToolkit_BIN_DIR}/..)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${hints} PATH_SUFFIXES include)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${hints} PATH_SUFFIXES lib lib64)
if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY AND NOT TARGET NCCL::NCCL)
  add_library(NCCL::NCCL UNKNOWN IMPORTED)
  set_target_properties(NCCL::NCCL PROPERTIES
    IMPORTED_LOCATION ${NCCL_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${NCCL_INCLUDE_DIR})
endif()

set(needs NCCL::NCCL CUDA::cudart)
set(needs_in_words "the CUDA toolkit with NCCL (set CUDAToolkit_ROOT or NCCL_ROOT)")
if(CMAKE_VERSION VERSION_LESS 3.25.2) # which first knows that nvcc has C++20
  set(compile_options $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
else()
  set(compile_features cuda_std_20)
endif()
