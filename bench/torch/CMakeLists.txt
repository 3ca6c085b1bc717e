# A project of its own, which the script `run` builds against the libtorch of the PyTorch that it times.
cmake_minimum_required(VERSION 3.22)
project(bench_torch LANGUAGES CXX)

find_package(Torch REQUIRED)
add_subdirectory(../.. allsync)

add_executable(bench_torch main.cpp)
target_link_libraries(bench_torch PRIVATE allsync::torch allsync::mpi)
target_compile_options(bench_torch PRIVATE -O2)
