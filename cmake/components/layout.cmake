find_package(yaml-cpp QUIET)
set(needs yaml-cpp::yaml-cpp)
if(NOT TARGET ${needs}) # before 0.8
  set(needs yaml-cpp)
endif()
set(needs_in_words "yaml-cpp (Debian: libyaml-cpp-dev)")
