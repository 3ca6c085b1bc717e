# The adapters and the packages.

if(allsync_mpis)
  allsync_add_test(package ${CMAKE_CURRENT_SOURCE_DIR}/package/consume ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
endif()
