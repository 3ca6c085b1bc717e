cmake_policy(VERSION 3.22) # for these files, whichever policies the user's project has

include(CMakeFindDependencyMacro)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/allsync-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/allsync-components.cmake)

if("torch" IN_LIST allsync_FIND_COMPONENTS AND NOT TARGET torch)
  find_package(Torch QUIET)
endif()

# Without a list of components, every one whose dependency is found is there.
set(allsync_wanted ${allsync_FIND_COMPONENTS})
if(NOT allsync_wanted)
  set(allsync_wanted ${allsync_known_components})
endif()

set(allsync_NOT_FOUND_MESSAGE "")
foreach(allsync_component IN LISTS allsync_wanted)
  allsync_add_component(${allsync_component} allsync_missing)
  set(allsync_${allsync_component}_FOUND FALSE)
  if(NOT allsync_missing)
    set(allsync_${allsync_component}_FOUND TRUE)
  elseif(allsync_FIND_REQUIRED_${allsync_component})
    set(allsync_FOUND FALSE)
    string(APPEND allsync_NOT_FOUND_MESSAGE "allsync::${allsync_component} needs ${allsync_missing}, which was not found. ")
  endif()
endforeach()
