# cmake -B build --toolchain ../firmware/arm-none-eabi.cmake -DCORE=cortex-m0 \
#       -Detch_DIR="$(etch --cmake-dir)"
# cmake --build build --target emulate
cmake_minimum_required(VERSION 3.21)
project(mfcc LANGUAGES C CXX)

find_package(etch 0.1 REQUIRED)

add_executable(mfcc main.cpp)
target_link_libraries(mfcc PRIVATE etch::etch)
target_compile_options(mfcc PRIVATE -O2 -ffunction-sections -fno-exceptions)
include(../firmware/board.cmake)
put_on_board(mfcc)
