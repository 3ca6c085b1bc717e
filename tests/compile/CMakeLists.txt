# Tests of what compiles, and of what it compiles to.

list(GET allsync_mpis 0 mpi)
set(includes "$<TARGET_PROPERTY:allsync_with_${mpi},INTERFACE_INCLUDE_DIRECTORIES>")
set(compile ${CMAKE_CXX_COMPILER} -std=c++20 -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX "-I$<JOIN:${includes},$<SEMICOLON>-I>")

set(misuse ${CMAKE_CURRENT_SOURCE_DIR}/misuse.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${misuse})
file(STRINGS ${misuse} cases REGEX "^#if CASE == ")
foreach(case IN LISTS cases)
  string(REGEX MATCH "== ([0-9]+) +// (.*)" _ "${case}")
  add_test(NAME misuse.${CMAKE_MATCH_1} COMMAND ${CMAKE_COMMAND} "-DEXPECTED=${CMAKE_MATCH_2}"
    "-DCOMMAND=${compile};-fsyntax-only;-DCASE=${CMAKE_MATCH_1};${misuse}" -P ${CMAKE_CURRENT_SOURCE_DIR}/first_error.cmake)
endforeach()

add_test(NAME direct_is_free COMMAND ${CMAKE_COMMAND}
  "-DCOMMAND=${compile};-O2;-S;-o;-;${CMAKE_CURRENT_SOURCE_DIR}/direct_code.cpp" -P ${CMAKE_CURRENT_SOURCE_DIR}/same_code.cmake)

# Each header is a translation unit of its own, and all are linked with ones that include them again.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/include/*.hpp)
if(NOT TARGET Boost::mpi)
  list(FILTER headers EXCLUDE REGEX boost)
endif()
if(NOT TARGET allsync::nccl)
  list(FILTER headers EXCLUDE REGEX nccl)
endif()
set(all_includes "")
foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT alone/${header}.cpp CONTENT "#include <${header}>\n")
  list(APPEND units ${CMAKE_CURRENT_BINARY_DIR}/alone/${header}.cpp)
  string(APPEND all_includes "#include <${header}>\n")
endforeach()
file(CONFIGURE OUTPUT alone/together.cpp CONTENT "${all_includes}int main() {}\n")
add_executable(headers_alone ${units} ${CMAKE_CURRENT_BINARY_DIR}/alone/together.cpp misuse.cpp direct_code.cpp)
target_link_libraries(headers_alone PRIVATE allsync_with_${mpi} 
  $<TARGET_NAME_IF_EXISTS:Boost::mpi> $<TARGET_NAME_IF_EXISTS:allsync::nccl>)
set_target_properties(headers_alone PROPERTIES OPTIMISATION -O0)
add_test(NAME headers_alone COMMAND headers_alone)

add_test(NAME layers COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/include/allsync -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)
