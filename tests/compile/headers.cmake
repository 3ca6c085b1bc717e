# Each header is a translation unit of its own, and all are linked with one that includes them again. Most adapters are
# left to their own tests, which have their libraries.

file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/include/*.hpp)
list(FILTER headers EXCLUDE REGEX "adapt/([^b]|b[^o])|torch")
if(ALLSYNC_QUICK_BUILD) # the layers are then checked only through the headers that users include
  list(FILTER headers INCLUDE REGEX "^allsync/(adapt/)?[^/]*$")
endif()
set(optional_targets Boost::mpi allsync::nccl allsync::checkpoint allsync::hdf5 allsync::layout)
set(their_headers boost nccl "checkpoint|probe|hdf5" hdf5 layout)
set(found_targets "")
foreach(target pattern IN ZIP_LISTS optional_targets their_headers)
  if(TARGET ${target})
    list(APPEND found_targets ${target})
  else()
    list(FILTER headers EXCLUDE REGEX "/(${pattern})")
  endif()
endforeach()

set(all_includes "")
foreach(header IN LISTS headers)
  set(unit ${CMAKE_CURRENT_BINARY_DIR}/alone/${header}.cpp)
  file(CONFIGURE OUTPUT ${unit} CONTENT "#include <${header}>\n")
  list(APPEND units ${unit})
  string(APPEND all_includes "#include <${header}>\n")
  if(header MATCHES "^allsync/(adapt/)?[^/]*$") # what users include gets no help from the precompiled header
    set_source_files_properties(${unit} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  endif()
endforeach()
file(CONFIGURE OUTPUT alone/together.cpp CONTENT "${all_includes}int main() {}\n")
add_executable(headers_alone ${units} ${CMAKE_CURRENT_BINARY_DIR}/alone/together.cpp misuse.cpp direct_code.cpp)
target_link_libraries(headers_alone PRIVATE allsync_with_${mpi} ${found_targets})
set_target_properties(headers_alone PROPERTIES OPTIMISATION -O0)
if(NOT ALLSYNC_QUICK_BUILD) # parsing these again for each header would take minutes
  target_precompile_headers(headers_alone PRIVATE <algorithm> <atomic> <chrono> <complex> <condition_variable> <deque>
    <filesystem> <fstream> <functional> <map> <memory> <mutex> <numeric> <optional> <span> <thread> <vector>)
endif()
add_test(NAME headers_alone COMMAND headers_alone)
