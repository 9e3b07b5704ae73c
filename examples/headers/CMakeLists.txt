# cmake -B build && cmake --build build && build/gate
cmake_minimum_required(VERSION 3.21)
project(gate LANGUAGES CXX)

find_package(etch 0.1 REQUIRED)

add_executable(gate main.cpp)
target_link_libraries(gate PRIVATE etch::etch)
