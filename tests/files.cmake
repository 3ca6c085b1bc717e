# Checkpoints, probes, layouts and the command.

if(NOT TARGET allsync::hdf5 OR NOT TARGET allsync::layout)
  message(FATAL_ERROR "The tests need HDF5 and yaml-cpp; run tools/setup test")
endif()

add_library(files_suite OBJECT checkpoint/average_test.cpp checkpoint/load_test.cpp checkpoint/reader_test.cpp
  checkpoint/run_test.cpp checkpoint/fuzz_safetensors.cpp layout/layout_test.cpp probe/probe_test.cpp)
target_link_libraries(files_suite PUBLIC test_support allsync::hdf5 allsync::layout)
find_package(Boost QUIET CONFIG COMPONENTS serialization)
if(TARGET Boost::serialization)
  target_sources(files_suite PRIVATE probe/boost_probe_test.cpp)
  target_link_libraries(files_suite PUBLIC Boost::serialization)
endif()

add_executable(files_tests support/threads_main.cpp)
target_link_libraries(files_tests PRIVATE files_suite)
set_target_properties(files_suite files_tests PROPERTIES UNITY_BUILD ON OPTIMISATION -O0)
allsync_add_test(files files_tests)

if(allsync_mpis)
  list(GET allsync_mpis 0 mpi)
  add_executable(files_mpi_tests support/mpi_main.cpp)
  target_link_libraries(files_mpi_tests PRIVATE files_suite allsync_with_${mpi})
  set_target_properties(files_mpi_tests PROPERTIES OPTIMISATION -O0)
  set(run ${allsync_launcher_${mpi}} 4 $<TARGET_FILE:files_mpi_tests> "--test-suite-exclude=one process")
  allsync_add_test(files.mpi ${run})
  allsync_add_test(files.mpi_without_shared_memory ${run})
  set_tests_properties(files.mpi_without_shared_memory PROPERTIES ENVIRONMENT TEST_WITHOUT_SHARED_MEMORY=1)
endif()

# Checkpoints of GPU memory, joined to the emulated suite so that the engine is compiled once.
if(TARGET emulated_tests)
  set_property(SOURCE ${emulated_suite} APPEND PROPERTY COMPILE_OPTIONS -include${CMAKE_CURRENT_SOURCE_DIR}/checkpoint/run_test.cpp)
  target_link_libraries(emulated_tests PRIVATE allsync::checkpoint)
endif()

if(TARGET allsync_command)
  set(programs ALLSYNC=$<TARGET_FILE:allsync_command>)
  set(modules test_command test_interop)
  if(TARGET digits)
    list(APPEND programs DIGITS=$<TARGET_FILE:digits>)
    list(APPEND modules test_digits)
  endif()
  allsync_add_test(files.command ${CMAKE_CURRENT_SOURCE_DIR}/command/with-python ${PROJECT_BINARY_DIR}/venv -B -m unittest ${modules})
  set_tests_properties(files.command PROPERTIES ENVIRONMENT "${programs}" WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/command)
endif()
