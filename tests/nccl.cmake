# The common suite and NCCL's own tests. Those with the label "gpu" are skipped where there is none.

set(support ${CMAKE_CURRENT_SOURCE_DIR}/support)
set(tools ${PROJECT_SOURCE_DIR}/tools)
set(launch ${allsync_launcher_${allsync_gpu_mpi}})

function(allsync_add_gpu_test name)
  allsync_add_test(${name} ${support}/needs-gpu ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS gpu)
endfunction()

add_library(nccl_plain OBJECT engine/nccl_plain.cpp)
target_link_libraries(nccl_plain PRIVATE allsync_development allsync::nccl)
set_target_properties(nccl_plain PROPERTIES OPTIMISATION -O0)

set(gpu_sources ${suite_sources} checkpoint/run_test.cpp)
set(compiled_only "")
if(ALLSYNC_QUICK_BUILD AND TARGET bench_gpu AND TARGET digits_gpu)
  set(gpu_sources train/wire_test.cpp train/sparse_test.cpp) # the rest of the common suite is left to the emulator
  set(compiled_only compile/gpu_programs.cu)
  set_target_properties(bench_gpu digits_gpu flat_bfloat16 PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
endif()
allsync_join_sources(gpu_suite.cu ${gpu_sources} engine/nccl_test.cu adapt/cuda_test.cpp support/gpu_main.cu ${compiled_only})
add_executable(nccl_tests ${CMAKE_CURRENT_BINARY_DIR}/gpu_suite.cu)
target_link_libraries(nccl_tests PRIVATE nccl_plain test_support allsync_with_gpus allsync::checkpoint $<TARGET_NAME_IF_EXISTS:bench_support>)
target_compile_definitions(nccl_tests PRIVATE TEST_ON_GPUS)
set_target_properties(nccl_tests PROPERTIES OPTIMISATION -O0)
set(count_traffic LINKER:--wrap=ncclAllReduce,--wrap=ncclAllGather,--wrap=ncclSend)
target_link_options(nccl_tests PRIVATE ${count_traffic})
foreach(ranks 1 2 4)
  allsync_add_gpu_test(nccl.${ranks}_ranks ${launch} ${ranks} ${tools}/share-gpu $<TARGET_FILE:nccl_tests>)
endforeach()
# NCCL probes for features with calls that fail, so only memory errors count.
allsync_add_gpu_test(nccl.compute_sanitizer ${launch} 2 ${tools}/share-gpu
  compute-sanitizer --error-exitcode 1 --report-api-errors no --kernel-name-exclude kns=ncclDevKernel $<TARGET_FILE:nccl_tests>
  "--test-case-exclude=*held back*,*dropped is released*")

# The same tests on the CPU, with CUDA and NCCL emulated. They check the engine's logic, and are no GPU tests.
allsync_join_sources(emulated_suite.cpp ${suite_sources} checkpoint/run_test.cpp engine/nccl_test.cu emulator/main.cpp)
set(emulated_suite ${CMAKE_CURRENT_BINARY_DIR}/emulated_suite.cpp)
set_source_files_properties(${emulated_suite} PROPERTIES
  COMPILE_OPTIONS "-include${CMAKE_CURRENT_SOURCE_DIR}/emulator/device_code.hpp;-Wno-unknown-pragmas;-Wno-conversion")
add_executable(emulated_tests ${emulated_suite} emulator/cuda.cpp emulator/nccl.cpp)
target_link_libraries(emulated_tests PRIVATE $<TARGET_OBJECTS:nccl_plain> test_support allsync::checkpoint)
target_include_directories(emulated_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
target_compile_definitions(emulated_tests PRIVATE TEST_ON_GPUS)
target_link_options(emulated_tests PRIVATE ${count_traffic})
set_target_properties(emulated_tests PROPERTIES OPTIMISATION -O1)
allsync_add_test(nccl.emulated emulated_tests)

add_executable(nccl_faults engine/nccl_faults.cpp)
add_executable(nccl_launch_tests support/threads_main.cpp engine/nccl_launch_test.cpp)
foreach(program nccl_faults nccl_launch_tests)
  target_link_libraries(${program} PRIVATE test_support allsync_with_gpus)
  set_target_properties(${program} PROPERTIES UNITY_BUILD ON OPTIMISATION -O0)
endforeach()
add_dependencies(gpu_programs nccl_tests nccl_faults)
allsync_add_test(nccl.launch nccl_launch_tests)

allsync_add_test(nccl.no_gpu nccl_faults threads)
set_tests_properties(nccl.no_gpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1
  PASS_REGULAR_EXPRESSION "ranks 0, 1: there is no (GPU|NVIDIA driver)")
allsync_add_gpu_test(nccl.two_ranks_on_one_gpu ${tools}/on-loopback $<TARGET_FILE:nccl_faults> threads)
set_tests_properties(nccl.two_ranks_on_one_gpu PROPERTIES PASS_REGULAR_EXPRESSION "ranks 0, 1 use the same GPU")

set(scenarios dies stalls stalls_in_graph)
set(expectations "(died or failed|NCCL failed)" "timed out after 2000 ms on the GPU" "timed out after 2000 ms on the GPU")
foreach(scenario expected IN ZIP_LISTS scenarios expectations)
  set(rank ${tools}/share-gpu $<TARGET_FILE:nccl_faults> ${scenario})
  allsync_add_gpu_test(nccl.fault.${scenario} ${tools}/on-loopback ${support}/launch-ranks 2 ${rank})
  allsync_add_gpu_test(nccl.fault.${scenario}_under_mpi ${launch} 2 ${rank})
  set_tests_properties(nccl.fault.${scenario} nccl.fault.${scenario}_under_mpi PROPERTIES TIMEOUT 60
    ENVIRONMENT OMPI_MCA_orte_allowed_exit_without_sync=1 PASS_REGULAR_EXPRESSION "freed after [0-3]\\..*caught: [^\n]*${expected}")
endforeach()

if(TARGET digits_gpu AND NOT compiled_only)
  allsync_add_gpu_test(example.digits_gpu ${tools}/on-loopback ${support}/launch-ranks 3 ${tools}/share-gpu $<TARGET_FILE:digits_gpu>)
  allsync_add_gpu_test(example.flat_bfloat16 ${tools}/on-loopback ${support}/launch-ranks 2 ${tools}/share-gpu $<TARGET_FILE:flat_bfloat16>)
  set_tests_properties(example.digits_gpu example.flat_bfloat16 PROPERTIES PASS_REGULAR_EXPRESSION ${accurate_digits})
endif()
