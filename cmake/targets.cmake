# The targets that users link. Each optional one exists where its dependency is found.

find_package(Threads REQUIRED)

add_library(allsync INTERFACE)
add_library(allsync::allsync ALIAS allsync)
target_include_directories(allsync INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(allsync INTERFACE cxx_std_20)
target_link_libraries(allsync INTERFACE Threads::Threads)

include(${CMAKE_CURRENT_LIST_DIR}/allsync-components.cmake)
foreach(component IN LISTS allsync_known_components)
  allsync_add_component(${component} missing)
  if(missing)
    message(STATUS "allsync::${component} is not available: ${missing} was not found")
  endif()
endforeach()
