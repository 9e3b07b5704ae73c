# cmake -B build --toolchain arm-none-eabi.cmake -DCORE=cortex-m4 -Detch_DIR="$(etch --cmake-dir)"
# cmake --build build --target emulate
#
# CORE is cortex-m4 or cortex-m55.
cmake_minimum_required(VERSION 3.21)
project(firmware LANGUAGES C CXX)

find_package(etch 0.1 REQUIRED)
etch_add_model(digits MODEL ../quantised/digits_int8.onnx TARGET ${CORE}
  OPTIONS --weights-section .model_weights --arena-section .model_arena --max-ram 16K --max-flash 32K)

add_executable(firmware main.c startup.c)
target_include_directories(firmware PRIVATE ../quantised)
target_link_libraries(firmware PRIVATE digits)
target_link_options(firmware PRIVATE -nostartfiles -Wl,--gc-sections
  -T "${CMAKE_CURRENT_SOURCE_DIR}/firmware.ld")
# The model needs nothing from the C++ library.
set_target_properties(firmware PROPERTIES SUFFIX .elf LINKER_LANGUAGE C
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/firmware.ld")

add_custom_target(emulate VERBATIM
  COMMAND qemu-system-arm -M ${BOARD} -display none -serial null -monitor none
          -semihosting-config enable=on,target=native -kernel $<TARGET_FILE:firmware>)
