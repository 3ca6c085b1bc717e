add_executable(digits digits/main.cpp)
target_link_libraries(digits PRIVATE allsync_development)

add_executable(experts experts.cpp)
target_link_libraries(experts PRIVATE allsync_development)

if(TARGET allsync::mpi)
  add_executable(digits_mpi digits/main.cpp)
  target_link_libraries(digits_mpi PRIVATE allsync_development allsync::mpi)
  target_compile_definitions(digits_mpi PRIVATE DIGITS_WITH_MPI OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

if(TARGET allsync_with_gpus)
  add_executable(digits_gpu digits/gpu_main.cu)
  add_executable(flat_bfloat16 flat_bfloat16.cu)
  foreach(program digits_gpu flat_bfloat16)
    target_link_libraries(${program} PRIVATE allsync_development allsync::nccl)
    allsync_build_quickly(${program})
    add_dependencies(gpu_programs ${program})
  endforeach()
endif()

add_subdirectory(boost_mpi)
