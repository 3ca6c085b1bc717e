find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

add_library(bench_support STATIC options.cpp report.cpp)
set_target_properties(bench_support PROPERTIES OPTIMISATION -O0 UNITY_BUILD ON) # nothing here is timed
target_link_libraries(bench_support PRIVATE allsync_development nlohmann_json::nlohmann_json CLI11::CLI11)

# bench/run puts conda-forge's newer MPIs here.
foreach(mpi openmpi5 mpich5)
  if(EXISTS ${PROJECT_BINARY_DIR}/${mpi}/include/mpi.h)
    add_library(${mpi} SHARED IMPORTED)
    set_target_properties(${mpi} PROPERTIES IMPORTED_LOCATION ${PROJECT_BINARY_DIR}/${mpi}/lib/libmpi.so
      INTERFACE_INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/${mpi}/include)
    allsync_add_mpi(${mpi} ${mpi} ${PROJECT_BINARY_DIR}/${mpi}/bin/mpiexec)
  endif()
endforeach()

# allsync is built as users build it, and the hand-written baselines as well as they can be.
set(baselines mpi_baselines.cpp sweep/mpi_calls.cpp)
set(without_mpi sweep/allsync_calls.cpp sweep/operands.cpp)
if(NOT ALLSYNC_QUICK_BUILD)
  set_source_files_properties(${baselines} PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-fno-math-errno")
  add_library(bench_sweep STATIC ${without_mpi}) # the slowest part to compile, so the MPIs share it
  target_link_libraries(bench_sweep PRIVATE allsync_development)
  set(without_mpi "")
endif()

set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
foreach(mpi IN LISTS allsync_mpis)
  add_executable(bench_${mpi} main.cpp collectives.cpp training.cpp features.cpp hosts.cpp scaling.cpp sweep/sweep.cpp
    ${baselines} ${without_mpi})
  target_link_libraries(bench_${mpi} PRIVATE bench_support allsync_with_${mpi} $<TARGET_NAME_IF_EXISTS:bench_sweep>)
  allsync_build_quickly(bench_${mpi})
  if(mpi STREQUAL "openmpi" AND TARGET Boost::mpi)
    target_link_libraries(bench_${mpi} PRIVATE Boost::mpi)
    target_compile_definitions(bench_${mpi} PRIVATE ALLSYNC_BENCH_BOOST)
  endif()
  if(ALLSYNC_QUICK_BUILD)
    target_compile_definitions(bench_${mpi} PRIVATE ALLSYNC_QUICK_BUILD)
    break()
  endif()
endforeach()

if(TARGET allsync_with_gpus)
  allsync_join_sources(gpu_tables.cu gpu_collectives.cu gpu_packing.cu gpu_step.cu)
  add_executable(bench_gpu gpu_main.cpp ${CMAKE_CURRENT_BINARY_DIR}/gpu_tables.cu)
  allsync_build_quickly(bench_gpu)
  target_link_libraries(bench_gpu PRIVATE bench_support allsync_with_gpus)
  add_dependencies(gpu_programs bench_gpu)
endif()
