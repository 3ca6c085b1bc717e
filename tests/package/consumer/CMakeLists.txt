cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(ALLSYNC_SOURCE)
  add_subdirectory(${ALLSYNC_SOURCE} allsync)
  if(ALLSYNC_BUILD_TESTS OR ALLSYNC_BUILD_EXAMPLES OR ALLSYNC_BUILD_BENCH OR ALLSYNC_BUILD_TOOLS)
    message(FATAL_ERROR "A subproject should build nothing of its own")
  endif()
else()
  find_package(allsync REQUIRED COMPONENTS mpi)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE allsync::mpi)
