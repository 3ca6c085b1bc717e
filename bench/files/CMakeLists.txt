# bench/files/run builds and runs it.
if(TARGET allsync::checkpoint)
  add_executable(bench_files EXCLUDE_FROM_ALL training.cpp)
  target_link_libraries(bench_files PRIVATE allsync_development allsync::checkpoint)
endif()
