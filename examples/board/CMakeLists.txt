# Firmware that serves a model to `etch verify` and `bench`. For a Nucleo-F401RE or F411RE:
#
# cmake -B build --toolchain ../firmware/arm-none-eabi.cmake -DCORE=cortex-m4 \
#   -Detch_DIR="$(etch --cmake-dir)"
# cmake --build build        # and then flash build/stm32f4.elf
# etch bench ../quantised/digits_int8.onnx --port /dev/ttyACM0 --clock 16
#
# With no board, `cmake --build build --target emulate` runs mps2.elf in QEMU, and prints its port.
cmake_minimum_required(VERSION 3.21)
project(board LANGUAGES C CXX)

find_package(etch 0.1 REQUIRED)
etch_add_model(digits MODEL ../quantised/digits_int8.onnx TARGET cortex-m4 OPTIONS --probe)

function(add_firmware board flash)
  add_executable(${board} main.c ${board}.c ../firmware/startup.c)
  target_link_libraries(${board} PRIVATE digits)
  target_link_options(${board} PRIVATE -nostartfiles -Wl,--gc-sections
    -Wl,--defsym=flash_origin=${flash} -T "${CMAKE_CURRENT_SOURCE_DIR}/board.ld")
  set_target_properties(${board} PROPERTIES SUFFIX .elf LINKER_LANGUAGE C)
endfunction()
add_firmware(stm32f4 0x08000000)
add_firmware(mps2 0)

add_custom_target(emulate VERBATIM USES_TERMINAL
  COMMAND qemu-system-arm -M mps2-an386 -display none -serial pty -monitor none -icount shift=7
          -kernel $<TARGET_FILE:mps2>)
