# The optional targets. This file serves both the source tree and an install, so a component's dependency is looked up
# where the user builds, and need not have been there when allsync was installed.

# Each file in components/ finds one component's dependency. It sets `needs` to the targets to link, `needs_in_words`
# to what to install, and may set `compile_options` and `compile_features`.
file(GLOB allsync_known_components RELATIVE ${CMAKE_CURRENT_LIST_DIR}/components ${CMAKE_CURRENT_LIST_DIR}/components/*.cmake)
list(TRANSFORM allsync_known_components REPLACE "\\.cmake$" "")

# Defines allsync::<component>, or sets <missing_variable> to the dependency that it lacks.
function(allsync_add_component component missing_variable)
  set(${missing_variable} "" PARENT_SCOPE)
  if(TARGET allsync::${component})
    return()
  endif()

  if(NOT component IN_LIST allsync_known_components)
    set(${missing_variable} "a component of that name (there are: ${allsync_known_components})" PARENT_SCOPE)
    return()
  endif()
  set(compile_options "")
  set(compile_features "")
  include(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/components/${component}.cmake)

  foreach(dependency IN LISTS needs)
    if(NOT TARGET ${dependency})
      set(${missing_variable} "${needs_in_words}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  set(target allsync::${component})
  if(TARGET allsync) # the source tree, whose targets a parent project must see
    set(target allsync_${component})
    add_library(${target} INTERFACE)
    add_library(allsync::${component} ALIAS ${target})
  else()
    add_library(${target} INTERFACE IMPORTED)
  endif()
  target_link_libraries(${target} INTERFACE allsync::allsync ${needs})
  target_compile_options(${target} INTERFACE ${compile_options})
  target_compile_features(${target} INTERFACE ${compile_features})
endfunction()
