find_package(doctest REQUIRED)
find_package(nlohmann_json REQUIRED)

set(ALLSYNC_SANITIZE "" CACHE STRING "Build only the threads engine's tests, with these sanitizers")
if(ALLSYNC_SANITIZE)
  add_compile_options(-fsanitize=${ALLSYNC_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${ALLSYNC_SANITIZE})
endif()

add_library(test_support STATIC support/doctest.cpp support/optimizer_cases.cpp)
target_link_libraries(test_support PUBLIC doctest::doctest allsync_development PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
set_target_properties(test_support PROPERTIES OPTIMISATION -O0)

function(allsync_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 400)
endfunction()

# The library's inline code is most of each file's build time, so files are compiled together.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# The common suite, which runs on every engine.
set(suite_sources
  collective/gather_test.cpp collective/mismatch_test.cpp collective/property_test.cpp collective/rules_test.cpp
  collective/nonblocking_test.cpp train/gradient_test.cpp train/optimizer_test.cpp train/sparse_test.cpp
  train/wire_test.cpp train/step_property_test.cpp train/backward_reducer_test.cpp scope/topology_test.cpp
  train/commit_test.cpp train/model_test.cpp examples/digits_test.cpp collective/every_op_test.cpp)
add_library(host_suite OBJECT ${suite_sources})
target_link_libraries(host_suite PUBLIC test_support)

add_executable(threads_tests support/threads_main.cpp engine/threads_test.cpp engine/hosts_test.cpp
  engine/settings_test.cpp train/overlap_test.cpp ops/host_kernel_test.cpp scope/name_scope_test.cpp tensor/float16_test.cpp tensor/view_test.cpp)
target_link_libraries(threads_tests PRIVATE host_suite)
target_compile_definitions(threads_tests PRIVATE TEST_ON_SIMULATED_HOSTS)
set_target_properties(host_suite threads_tests PROPERTIES UNITY_BUILD ON)
if(ALLSYNC_SANITIZE)
  # Training for long and trying every op take minutes here, and use no other protocol or memory.
  set(left_out "*digits example*")
  if(ALLSYNC_SANITIZE STREQUAL "thread")
    string(APPEND left_out ",every op*,ResNet-50*")
  endif()
  allsync_add_test(threads threads_tests "--test-case-exclude=${left_out}")
  set_target_properties(host_suite threads_tests PROPERTIES OPTIMISATION -O0)
  target_compile_definitions(host_suite PUBLIC TEST_WORLD_SIZES=2 TEST_PROPERTY_CASES=40)
  return()
endif()
allsync_add_test(threads threads_tests)
target_sources(threads_tests PRIVATE engine/real_layout_test.cpp)
target_link_libraries(threads_tests PRIVATE allsync::layout)

add_executable(resource_tests support/threads_main.cpp engine/resources_test.cpp)
add_executable(fast_math_tests support/threads_main.cpp ops/fast_math_test.cpp)
target_compile_options(fast_math_tests PRIVATE -ffast-math)
foreach(program resource_tests fast_math_tests)
  target_link_libraries(${program} PRIVATE test_support)
  set_target_properties(${program} PROPERTIES UNITY_BUILD ON)
  allsync_add_test(${program} ${program})
endforeach()

set(accurate_digits "held-out accuracy +digit (0\\.9[5-9]|1\\.0)")
if(TARGET digits)
  allsync_add_test(example.digits digits)
  set_tests_properties(example.digits PROPERTIES PASS_REGULAR_EXPRESSION ${accurate_digits})
endif()
if(TARGET experts)
  allsync_add_test(example.experts experts)
  set_tests_properties(example.experts PROPERTIES PASS_REGULAR_EXPRESSION "held-out accuracy (0\\.9|1\\.0)")
endif()
if(TARGET digits_mpi)
  allsync_add_test(example.digits_mpi ${PROJECT_SOURCE_DIR}/tools/on-loopback ${MPIEXEC_EXECUTABLE} -n 4 $<TARGET_FILE:digits_mpi>)
  set_tests_properties(example.digits_mpi PROPERTIES PASS_REGULAR_EXPRESSION ${accurate_digits})
endif()

if(allsync_mpis)
  include(mpi.cmake)
  if(TARGET allsync_with_gpus)
    include(nccl.cmake)
  endif()
  add_subdirectory(compile)
endif()
include(files.cmake)
include(docs/docs.cmake)
include(ecosystem.cmake)
