add_executable(digits digits/main.cpp)
target_link_libraries(digits PRIVATE allsync_development)

if(TARGET allsync::mpi)
  add_executable(digits_mpi digits/main.cpp)
  target_link_libraries(digits_mpi PRIVATE allsync_development allsync::mpi)
  target_compile_definitions(digits_mpi PRIVATE DIGITS_WITH_MPI OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

if(TARGET allsync_with_gpus)
  add_executable(digits_gpu digits/gpu_main.cu)
  target_link_libraries(digits_gpu PRIVATE allsync_development allsync::nccl)
  add_dependencies(gpu_programs digits_gpu)
endif()
