# The optional targets. This file serves both the source tree and an install, so a component's dependency is looked up
# where the user builds, and need not have been there when allsync was installed.

set(allsync_known_components mpi)

# Defines allsync::<component>, or sets <missing_variable> to the dependency that it lacks.
function(allsync_add_component component missing_variable)
  set(${missing_variable} "" PARENT_SCOPE)
  if(TARGET allsync::${component})
    return()
  endif()

  if(component STREQUAL "mpi")
    find_package(MPI QUIET COMPONENTS CXX)
    set(needs MPI::MPI_CXX)
    set(needs_in_words "MPI (Debian: libopenmpi-dev or libmpich-dev)")
  else()
    set(${missing_variable} "a component of that name (there are: ${allsync_known_components})" PARENT_SCOPE)
    return()
  endif()

  foreach(dependency IN LISTS needs)
    if(NOT TARGET ${dependency})
      set(${missing_variable} "${needs_in_words}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  if(TARGET allsync) # the source tree, whose targets a parent project must see
    add_library(allsync_${component} INTERFACE)
    add_library(allsync::${component} ALIAS allsync_${component})
    target_link_libraries(allsync_${component} INTERFACE allsync::allsync ${needs})
  else()
    add_library(allsync::${component} INTERFACE IMPORTED)
    target_link_libraries(allsync::${component} INTERFACE allsync::allsync ${needs})
  endif()
endfunction()
