# Settings for the project's own programs. None of this reaches a user's targets.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

option(ALLSYNC_WARNINGS_AS_ERRORS "Fail the build of the project's own programs on a warning" OFF)

set(allsync_warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion)
add_library(allsync_development INTERFACE)
target_link_libraries(allsync_development INTERFACE allsync::allsync)
target_compile_definitions(allsync_development INTERFACE ALLSYNC_DATA_DIR="${PROJECT_SOURCE_DIR}/data")
target_compile_options(allsync_development INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${allsync_warnings}>"
  $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${ALLSYNC_WARNINGS_AS_ERRORS}>>:-Werror>
  $<$<CONFIG:>:$<IF:$<BOOL:$<TARGET_PROPERTY:OPTIMISATION>>,$<TARGET_PROPERTY:OPTIMISATION>,-O2>>)

# Programs are built as users build theirs, with -O2, unless their OPTIMISATION property trades that for build time.
option(ALLSYNC_QUICK_BUILD "Do not optimise the benchmarks and the examples that a test run only builds, or runs briefly" OFF)
function(allsync_build_quickly)
  if(ALLSYNC_QUICK_BUILD)
    set_target_properties(${ARGN} PROPERTIES OPTIMISATION -O0 UNITY_BUILD ON)
  endif()
endfunction()

# The MPIs to test and time against: each has a target allsync_with_<name>, and a launcher in allsync_launcher_<name>
# to which the number of ranks is appended. Debian installs Open MPI and MPICH side by side; elsewhere it is the one
# that CMake finds.
set(allsync_mpis "")
find_package(PkgConfig QUIET)
function(allsync_add_mpi name library launcher)
  add_library(allsync_with_${name} INTERFACE)
  target_link_libraries(allsync_with_${name} INTERFACE allsync_development ${library})
  target_compile_definitions(allsync_with_${name} INTERFACE OMPI_SKIP_MPICXX= MPICH_SKIP_MPICXX=)
  set(allsync_launcher_${name} ${PROJECT_SOURCE_DIR}/tools/on-loopback ${launcher} -n PARENT_SCOPE)
  set(allsync_mpis ${allsync_mpis} ${name} PARENT_SCOPE)
endfunction()

set(debian_mpis openmpi mpich)
set(debian_mpi_modules ompi-c mpich)
foreach(name module IN ZIP_LISTS debian_mpis debian_mpi_modules)
  find_program(ALLSYNC_LAUNCHER_${name} mpiexec.${name})
  if(ALLSYNC_LAUNCHER_${name} AND PkgConfig_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
    if(${name}_FOUND)
      allsync_add_mpi(${name} PkgConfig::${name} ${ALLSYNC_LAUNCHER_${name}})
    endif()
  endif()
endforeach()
if(NOT allsync_mpis AND TARGET allsync::mpi)
  allsync_add_mpi(mpi allsync::mpi ${MPIEXEC_EXECUTABLE})
endif()

# Debian builds Boost.MPI for Open MPI.
if("openmpi" IN_LIST allsync_mpis)
  find_package(Boost QUIET CONFIG COMPONENTS mpi)
endif()

# Writes <name> in the build folder, which includes the given sources. Compilers spend most of their time on the headers.
function(allsync_join_sources name)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\0\"\n")
  string(JOIN "" includes ${ARGN})
  file(CONFIGURE OUTPUT ${name} CONTENT "${includes}")
endfunction()

# GPU programs are built wherever there is a CUDA compiler, for one architecture. They run only where there is a GPU.
if(TARGET allsync::nccl AND allsync_mpis AND NOT ALLSYNC_SANITIZE)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 90)
  endif()
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  enable_language(CUDA)
  list(GET allsync_mpis 0 allsync_gpu_mpi)
  add_custom_target(gpu_programs)
  add_library(allsync_with_gpus INTERFACE)
  target_link_libraries(allsync_with_gpus INTERFACE allsync::nccl allsync_with_${allsync_gpu_mpi})
  target_compile_options(allsync_with_gpus INTERFACE
    $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${ALLSYNC_WARNINGS_AS_ERRORS}>>:-Werror=all-warnings>)
endif()
