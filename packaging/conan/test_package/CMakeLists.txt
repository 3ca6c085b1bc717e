cmake_minimum_required(VERSION 3.22)
project(test_package LANGUAGES CXX)

find_package(allsync REQUIRED ${COMPONENTS})
list(TRANSFORM COMPONENTS PREPEND allsync::)

add_executable(test_package main.cpp)
target_link_libraries(test_package PRIVATE allsync::allsync ${COMPONENTS})
