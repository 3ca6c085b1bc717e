# The code in the README and the docs. tools/run-ecosystem-tests checks the pages on adapters and libtorch.

if(TARGET allsync::nccl AND TARGET Boost::mpi)
  file(GLOB pages ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
  list(FILTER pages EXCLUDE REGEX "adapters|libtorch")
  list(JOIN pages " " pages)
  add_library(docs_dependencies INTERFACE)
  target_link_libraries(docs_dependencies INTERFACE allsync_with_openmpi allsync::nccl allsync::hdf5 allsync::layout)
  set(includes "$<TARGET_PROPERTY:docs_dependencies,INTERFACE_INCLUDE_DIRECTORIES>")
  add_test(NAME docs COMMAND ${CMAKE_CURRENT_LIST_DIR}/check core_context.hpp "${pages}" ${CMAKE_CXX_COMPILER} -std=c++20
    -DOMPI_SKIP_MPICXX "-I$<JOIN:${includes},;-I>" COMMAND_EXPAND_LISTS)
endif()
