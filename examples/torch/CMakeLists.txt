# A project of its own: cmake -S examples/torch -B build/fashion -DCMAKE_PREFIX_PATH=<libtorch>
cmake_minimum_required(VERSION 3.22)
project(fashion LANGUAGES CXX)

find_package(Torch REQUIRED)
find_package(ZLIB REQUIRED)
add_subdirectory(../.. allsync)

add_executable(fashion main.cpp)
target_link_libraries(fashion PRIVATE allsync::torch allsync::mpi ZLIB::ZLIB)
