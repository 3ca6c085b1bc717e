# The common suite and MPI's own tests, on each MPI.

foreach(mpi IN LISTS allsync_mpis)
  set(launch ${allsync_launcher_${mpi}})
  add_executable(${mpi}_tests support/mpi_main.cpp engine/mpi_test.cpp)
  target_link_libraries(${mpi}_tests PRIVATE host_suite allsync_with_${mpi})
  set_target_properties(${mpi}_tests PROPERTIES UNITY_BUILD ON OPTIMISATION -O0)
  if(mpi STREQUAL "openmpi" AND TARGET Boost::mpi)
    target_sources(${mpi}_tests PRIVATE adapt/boost_mpi_test.cpp)
    target_link_libraries(${mpi}_tests PRIVATE Boost::mpi)
  endif()

  foreach(ranks 1 2 3 4 7)
    allsync_add_test(${mpi}.${ranks}_ranks ${launch} ${ranks} $<TARGET_FILE:${mpi}_tests>)
    set_tests_properties(${mpi}.${ranks}_ranks PROPERTIES PROCESSORS ${ranks})
  endforeach()
  allsync_add_test(${mpi}.without_shared_memory ${launch} 4 $<TARGET_FILE:${mpi}_tests>)
  set_tests_properties(${mpi}.without_shared_memory PROPERTIES ENVIRONMENT TEST_WITHOUT_SHARED_MEMORY=1 PROCESSORS 4)

  allsync_add_test(${mpi}.without_threads ${launch} 2 $<TARGET_FILE:${mpi}_tests>)
  set_tests_properties(${mpi}.without_threads PROPERTIES ENVIRONMENT TEST_WITHOUT_MPI_THREADS=1 PROCESSORS 2)

  add_executable(${mpi}_faults engine/mpi_faults.cpp)
  target_link_libraries(${mpi}_faults PRIVATE allsync_with_${mpi})
  set_target_properties(${mpi}_faults PROPERTIES OPTIMISATION -O0)
  # A limit on the size of files stands in for a full /dev/shm, on one rank.
  add_test(NAME ${mpi}.fault.short_memory COMMAND ${launch} 2 $<TARGET_FILE:${mpi}_faults> short_memory)
  set_tests_properties(${mpi}.fault.short_memory PROPERTIES TIMEOUT 30
    PASS_REGULAR_EXPRESSION "--shm-size.*sum 2|sum 2.*--shm-size" FAIL_REGULAR_EXPRESSION "caught;warning.*warning")
  set(scenarios late late_by_messages returns)
  set(expectations "timed out after 500 ms, waiting for rank 1" "timed out after 500 ms" "rank 1 died, failed or left")
  foreach(scenario expected IN ZIP_LISTS scenarios expectations)
    add_test(NAME ${mpi}.fault.${scenario} COMMAND ${launch} 2 $<TARGET_FILE:${mpi}_faults> ${scenario})
    set_tests_properties(${mpi}.fault.${scenario} PROPERTIES PASS_REGULAR_EXPRESSION "caught: [^\n]*${expected}" TIMEOUT 30)
  endforeach()
  allsync_add_test(${mpi}.no_launcher ${PROJECT_SOURCE_DIR}/tools/on-loopback $<TARGET_FILE:${mpi}_faults>)
  set_tests_properties(${mpi}.no_launcher PROPERTIES PASS_REGULAR_EXPRESSION "sum 1")
endforeach()

if(TARGET mpich_tests)
  # MPICH can be told to treat one machine as several hosts.
  allsync_add_test(mpich.two_hosts ${allsync_launcher_mpich} 4 $<TARGET_FILE:mpich_tests>)
  set_tests_properties(mpich.two_hosts PROPERTIES ENVIRONMENT MPIR_CVAR_NUM_CLIQUES=2 PROCESSORS 4)
endif()
if(TARGET mpich_faults AND TARGET openmpi_faults)
  allsync_add_test(wrong_launcher.openmpi ${allsync_launcher_openmpi} 2 $<TARGET_FILE:mpich_faults>)
  allsync_add_test(wrong_launcher.mpich ${allsync_launcher_mpich} 2 $<TARGET_FILE:openmpi_faults>)
  set_tests_properties(wrong_launcher.openmpi wrong_launcher.mpich PROPERTIES
    PASS_REGULAR_EXPRESSION "the launcher started several processes")
endif()
