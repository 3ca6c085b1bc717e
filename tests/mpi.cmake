# The common suite and MPI's own tests, on each MPI.

set(check_faults ${CMAKE_CURRENT_SOURCE_DIR}/faults/check)
set(placement 3,1) # ranks on each of two hosts; the next MPI gets an even one
foreach(mpi IN LISTS allsync_mpis)
  list(GET allsync_launcher_${mpi} 1 launcher)
  set(launch ${allsync_launcher_${mpi}})
  add_executable(${mpi}_tests support/mpi_main.cpp engine/mpi_test.cpp faults/play.cpp)
  target_compile_definitions(${mpi}_tests PRIVATE TEST_FAULTS)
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

  foreach(set one_host two_hosts)
    allsync_add_test(${mpi}.faults.${set} ${check_faults} ${launcher} $<TARGET_FILE:${mpi}_tests> ${set})
  endforeach()
  allsync_add_test(${mpi}.two_hosts ${PROJECT_SOURCE_DIR}/tools/two-hosts unlimited ${placement} ${launcher}
    env TEST_ON_TWO_HOSTS=1 $<TARGET_FILE:${mpi}_tests>)
  set_tests_properties(${mpi}.two_hosts ${mpi}.faults.two_hosts PROPERTIES SKIP_RETURN_CODE 77)
  set_tests_properties(${mpi}.two_hosts ${mpi}.faults.one_host ${mpi}.faults.two_hosts PROPERTIES PROCESSORS 4)
  set(placement 2,2)
  allsync_add_test(${mpi}.no_launcher ${PROJECT_SOURCE_DIR}/tools/on-loopback $<TARGET_FILE:${mpi}_tests> fault . soak 10)
  if(NOT TEST endurance)
    allsync_add_test(endurance ${check_faults} ${launcher} $<TARGET_FILE:${mpi}_tests> endurance)
    set_tests_properties(endurance PROPERTIES PROCESSORS 2)
  endif()
endforeach()

if(TARGET mpich_tests AND TARGET openmpi_tests)
  allsync_add_test(wrong_launcher.openmpi ${allsync_launcher_openmpi} 2 $<TARGET_FILE:mpich_tests> fault . soak 10)
  allsync_add_test(wrong_launcher.mpich ${allsync_launcher_mpich} 2 $<TARGET_FILE:openmpi_tests> fault . soak 10)
  set_tests_properties(wrong_launcher.openmpi wrong_launcher.mpich PROPERTIES
    PASS_REGULAR_EXPRESSION "the launcher started several processes")
endif()
