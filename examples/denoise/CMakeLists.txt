# cmake -B build --toolchain ../firmware/arm-none-eabi.cmake -DCORE=cortex-m4 \
#       -Detch_DIR="$(etch --cmake-dir)"
# cmake --build build --target emulate
cmake_minimum_required(VERSION 3.21)
project(denoiser LANGUAGES C CXX)

find_package(etch 0.1 REQUIRED)
etch_add_model(denoise MODEL int8.onnx TARGET ${CORE} OPTIONS --stream noisy=1)

add_executable(denoiser main.c)
target_link_libraries(denoiser PRIVATE denoise)
include(../firmware/board.cmake)
put_on_board(denoiser)
