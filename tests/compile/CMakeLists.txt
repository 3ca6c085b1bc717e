# Tests of what compiles, and of what it compiles to.

list(GET allsync_mpis 0 mpi)
set(includes "$<TARGET_PROPERTY:allsync_with_${mpi},INTERFACE_INCLUDE_DIRECTORIES>")
set(compile ${CMAKE_CXX_COMPILER} -std=c++20 -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX "-I$<JOIN:${includes},$<SEMICOLON>-I>")

set(precompiled ${CMAKE_CURRENT_BINARY_DIR}/library.hpp)
file(CONFIGURE OUTPUT ${precompiled} CONTENT "#include <allsync/mpi.hpp>\n")
add_test(NAME misuse.precompile COMMAND ${compile} -x c++-header ${precompiled} -o ${precompiled}.gch COMMAND_EXPAND_LISTS)
set_tests_properties(misuse.precompile PROPERTIES FIXTURES_SETUP precompiled_library)

set(misuse ${CMAKE_CURRENT_SOURCE_DIR}/misuse.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${misuse})
file(STRINGS ${misuse} cases REGEX "^#if CASE == ")
foreach(case IN LISTS cases)
  string(REGEX MATCH "== ([0-9]+) +// (.*)" _ "${case}")
  add_test(NAME misuse.${CMAKE_MATCH_1} COMMAND ${CMAKE_COMMAND} "-DEXPECTED=${CMAKE_MATCH_2}"
    "-DCOMMAND=${compile};-include;${precompiled};-fsyntax-only;-DCASE=${CMAKE_MATCH_1};${misuse}" -P ${CMAKE_CURRENT_SOURCE_DIR}/first_error.cmake)
  set_tests_properties(misuse.${CMAKE_MATCH_1} PROPERTIES FIXTURES_REQUIRED precompiled_library)
endforeach()

add_test(NAME direct_is_free COMMAND ${CMAKE_COMMAND}
  "-DCOMMAND=${compile};-O2;-S;-o;-;${CMAKE_CURRENT_SOURCE_DIR}/direct_code.cpp" -P ${CMAKE_CURRENT_SOURCE_DIR}/same_code.cmake)

include(headers.cmake)

add_test(NAME layers COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/include/allsync -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)
