if(TARGET allsync::checkpoint AND TARGET allsync::layout)
  # Both programs have the same run, since MPI's communicator is a host communicator.
  add_library(digits_run OBJECT digits/run.cpp)
  target_link_libraries(digits_run PUBLIC allsync_development allsync::checkpoint allsync::layout)
  if(ALLSYNC_QUICK_BUILD) # but its tests train, so not too slowly
    set_target_properties(digits_run PROPERTIES OPTIMISATION -O1)
  endif()

  add_executable(digits digits/main.cpp)
  target_link_libraries(digits PRIVATE digits_run)

  if(TARGET allsync::mpi)
    add_executable(digits_mpi digits/main.cpp)
    target_link_libraries(digits_mpi PRIVATE digits_run allsync::mpi)
    target_compile_definitions(digits_mpi PRIVATE DIGITS_WITH_MPI OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  endif()
endif()

add_executable(experts experts.cpp)
target_link_libraries(experts PRIVATE allsync_development)
allsync_build_quickly(experts)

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
