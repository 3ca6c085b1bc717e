include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/allsync)
write_basic_package_version_file(allsync-config-version.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

install(DIRECTORY include/allsync DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS allsync EXPORT allsync-targets)
install(EXPORT allsync-targets NAMESPACE allsync:: DESTINATION ${package_dir})
install(FILES cmake/allsync-config.cmake cmake/allsync-components.cmake
  ${PROJECT_BINARY_DIR}/allsync-config-version.cmake DESTINATION ${package_dir})
install(DIRECTORY cmake/components DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
