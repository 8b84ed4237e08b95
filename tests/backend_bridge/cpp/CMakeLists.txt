cmake_minimum_required(VERSION 3.18)
project(callers CXX)

add_subdirectory(../../../examples/cpp example)
add_executable(lifetimes lifetimes.cpp)
target_link_libraries(lifetimes PRIVATE ocl_bridge)
