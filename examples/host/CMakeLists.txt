# cmake -B build -DETCH_MARCH=native && cmake --build build && build/classify
cmake_minimum_required(VERSION 3.21)
project(classify LANGUAGES CXX)

find_package(etch 0.1 REQUIRED)
etch_add_model(digits MODEL ../digits/digits.onnx)

add_executable(classify main.cpp)
target_link_libraries(classify PRIVATE digits)
