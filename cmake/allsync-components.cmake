# The optional targets. This file serves both the source tree and an install, so a component's dependency is looked up
# where the user builds, and need not have been there when allsync was installed.

set(allsync_known_components mpi nccl)

# NCCL ships no CMake package.
function(allsync_find_nccl)
  find_package(CUDAToolkit QUIET)
  set(hints ${NCCL_ROOT} $ENV{NCCL_ROOT} ${CUDAToolkit_BIN_DIR}/..)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${hints} PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${hints} PATH_SUFFIXES lib lib64)
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY AND NOT TARGET NCCL::NCCL)
    add_library(NCCL::NCCL UNKNOWN IMPORTED)
    set_target_properties(NCCL::NCCL PROPERTIES
      IMPORTED_LOCATION ${NCCL_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${NCCL_INCLUDE_DIR})
  endif()
endfunction()

# Defines allsync::<component>, or sets <missing_variable> to the dependency that it lacks.
function(allsync_add_component component missing_variable)
  set(${missing_variable} "" PARENT_SCOPE)
  if(TARGET allsync::${component})
    return()
  endif()

  if(component STREQUAL "mpi")
    find_package(MPI QUIET COMPONENTS CXX)
    set(needs MPI::MPI_CXX)
    set(needs_in_words "MPI (Debian: libopenmpi-dev or libmpich-dev)")
  elseif(component STREQUAL "nccl")
    allsync_find_nccl()
    set(needs NCCL::NCCL CUDA::cudart)
    set(needs_in_words "the CUDA toolkit with NCCL (set CUDAToolkit_ROOT or NCCL_ROOT)")
  else()
    set(${missing_variable} "a component of that name (there are: ${allsync_known_components})" PARENT_SCOPE)
    return()
  endif()

  foreach(dependency IN LISTS needs)
    if(NOT TARGET ${dependency})
      set(${missing_variable} "${needs_in_words}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  set(target allsync::${component})
  if(TARGET allsync) # the source tree, whose targets a parent project must see
    set(target allsync_${component})
    add_library(${target} INTERFACE)
    add_library(allsync::${component} ALIAS ${target})
  else()
    add_library(${target} INTERFACE IMPORTED)
  endif()
  target_link_libraries(${target} INTERFACE allsync::allsync ${needs})
  if(component STREQUAL "nccl" AND CMAKE_VERSION VERSION_LESS 3.25.2) # which first knows that nvcc has C++20
    target_compile_options(${target} INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  elseif(component STREQUAL "nccl")
    target_compile_features(${target} INTERFACE cuda_std_20)
  endif()
endfunction()
