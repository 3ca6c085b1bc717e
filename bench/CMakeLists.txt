find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

add_library(bench_support STATIC options.cpp report.cpp)
set_target_properties(bench_support PROPERTIES OPTIMISATION -O0) # nothing here is timed
target_link_libraries(bench_support PRIVATE allsync_development nlohmann_json::nlohmann_json CLI11::CLI11)

# allsync is built as users build it, and the hand-written baselines as well as they can be.
set_source_files_properties(mpi_baselines.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-fno-math-errno")

foreach(mpi IN LISTS allsync_mpis)
  add_executable(bench_${mpi} main.cpp collectives.cpp training.cpp hosts.cpp scaling.cpp mpi_baselines.cpp)
  target_link_libraries(bench_${mpi} PRIVATE bench_support allsync_with_${mpi})
  allsync_build_quickly(bench_${mpi})
  if(mpi STREQUAL "openmpi" AND TARGET Boost::mpi)
    target_link_libraries(bench_${mpi} PRIVATE Boost::mpi)
    target_compile_definitions(bench_${mpi} PRIVATE ALLSYNC_BENCH_BOOST)
  endif()
  if(ALLSYNC_QUICK_BUILD)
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
