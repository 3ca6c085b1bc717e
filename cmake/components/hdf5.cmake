include(${CMAKE_CURRENT_LIST_DIR}/checkpoint.cmake)

# CMake's FindHDF5 fails in a project that has not enabled C, and distributions ship HDF5 without its own package.
if(NOT TARGET HDF5::HDF5 AND NOT TARGET allsync_found_hdf5)
  find_package(HDF5 CONFIG QUIET)
endif()
set(hdf5 allsync_found_hdf5)
foreach(candidate hdf5-static hdf5::hdf5-static hdf5-shared hdf5::hdf5-shared HDF5::HDF5)
  if(TARGET ${candidate})
    set(hdf5 ${candidate})
  endif()
endforeach()
if(NOT TARGET ${hdf5})
  set(hints ${HDF5_ROOT} $ENV{HDF5_ROOT})
  find_path(ALLSYNC_HDF5_INCLUDE_DIR hdf5.h HINTS ${hints} PATH_SUFFIXES include hdf5/serial)
  find_library(ALLSYNC_HDF5_LIBRARY NAMES hdf5 NAMES_PER_DIR HINTS ${hints} PATH_SUFFIXES lib lib64 hdf5/serial)
  if(ALLSYNC_HDF5_INCLUDE_DIR AND ALLSYNC_HDF5_LIBRARY)
    add_library(${hdf5} UNKNOWN IMPORTED)
    set_target_properties(${hdf5} PROPERTIES
      IMPORTED_LOCATION ${ALLSYNC_HDF5_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${ALLSYNC_HDF5_INCLUDE_DIR})
  endif()
endif()

find_package(ZLIB QUIET)

list(APPEND needs ${hdf5} ZLIB::ZLIB)
set(needs_in_words "HDF5 with zlib and nlohmann/json (Debian: libhdf5-dev nlohmann-json3-dev; or set HDF5_ROOT)")
