# A project of its own, since libtorch is optional. tools/run-ecosystem-tests builds it with one for CPUs. With one for
# CUDA it has the GPU tests too.
cmake_minimum_required(VERSION 3.22)
project(torch_tests LANGUAGES CXX)
enable_testing()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Torch REQUIRED)
find_package(ZLIB REQUIRED)
find_package(doctest REQUIRED)
get_filename_component(root ../.. ABSOLUTE)
add_subdirectory(${root} allsync)

add_library(common INTERFACE)
target_link_libraries(common INTERFACE allsync::torch allsync::mpi doctest::doctest)
target_sources(common INTERFACE ../support/doctest.cpp)
target_compile_definitions(common INTERFACE
  ALLSYNC_DATA_DIR="${root}/data" DOCTEST_CONFIG_SUPER_FAST_ASSERTS OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_compile_options(common INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wconversion;-Wno-sign-conversion;-Werror>")

add_executable(torch_tests joined.cpp)
target_link_libraries(torch_tests PRIVATE common allsync::checkpoint ZLIB::ZLIB)
if(TARGET allsync::nccl) # enough to compile torch_cuda.hpp, whichever libtorch it is
  target_link_libraries(torch_tests PRIVATE allsync::nccl)
  target_compile_definitions(torch_tests PRIVATE TEST_CUDA_HEADER C10_CUDA_NO_CMAKE_CONFIGURE_FILE)
endif()

set(launch ${root}/tools/on-loopback ${MPIEXEC_EXECUTABLE} -n)
add_test(NAME torch.threads COMMAND torch_tests)
add_test(NAME torch.example COMMAND ${launch} 2 $<TARGET_FILE:torch_tests> example 150)
set_tests_properties(torch.example PROPERTIES
  PASS_REGULAR_EXPRESSION "article 0\\.[7-9].*rotation 0\\.[89]|rotation 0\\.[89].*article 0\\.[7-9]")
add_test(NAME torch.bench COMMAND ${launch} 2 $<TARGET_FILE:torch_tests> bench cnn 2 0)

if(TARGET torch_cuda AND TARGET allsync::nccl)
  add_executable(torch_cuda_tests cuda_main.cu)
  target_link_libraries(torch_cuda_tests PRIVATE common allsync::nccl)
  target_compile_definitions(torch_cuda_tests PRIVATE TEST_ON_GPUS)
  set_target_properties(torch_cuda_tests PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
  foreach(ranks 1 2)
    add_test(NAME torch.cuda.${ranks}_ranks COMMAND ${root}/tests/support/needs-gpu ${launch} ${ranks}
      ${root}/tools/share-gpu $<TARGET_FILE:torch_cuda_tests>)
    set_tests_properties(torch.cuda.${ranks}_ranks PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endif()
