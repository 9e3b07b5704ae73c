# Builds the code that etch generates. A copy of this file is in every generated folder.

set(ETCH_MARCH "" CACHE STRING "The -march of etch's models, such as native or x86-64-v3")
set(ETCH_LEVELS "avx2;avxvnni;avx512" CACHE STRING
  "With no -march on x86-64, the CPUs for which etch's models have copies to choose from")

# Adds a copy of the model for each level that the compiler knows. etch/interop/levels.hpp chooses.
function(etch_add_levels library stem)
  include(CheckCXXSourceCompiles)
  set(avx2_flags -mavx2 -mfma -mf16c)
  set(avxvnni_flags ${avx2_flags} -mavxvnni)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512cd -mavx512vl -mavx512vnni)
  set(CMAKE_REQUIRED_QUIET ON)
  foreach(level IN LISTS ETCH_LEVELS)
    if(NOT level MATCHES "^(avx2|avxvnni|avx512)$")
      message(FATAL_ERROR "ETCH_LEVELS may hold avx2, avxvnni and avx512, but holds ${level}")
    endif()
    string(TOUPPER "${level}" upper)
    string(REPLACE "avx512" "avx512vnni" feature "${level}")
    list(JOIN ${level}_flags " " CMAKE_REQUIRED_FLAGS)
    check_cxx_source_compiles("int main() { return __builtin_cpu_supports(\"${feature}\"); }"
                              ETCH_CAN_BUILD_${upper})
    if(NOT ETCH_CAN_BUILD_${upper})
      continue()
    endif()
    set(copy "${CMAKE_CURRENT_BINARY_DIR}/etch_levels/${library}_${level}.cpp")
    file(CONFIGURE OUTPUT "${copy}" @ONLY
         CONTENT "#define ETCH_LEVEL layers_for_@level@\n#include \"@stem@.cpp\"\n")
    set_source_files_properties("${copy}" PROPERTIES
      COMPILE_OPTIONS "${${level}_flags}" OBJECT_DEPENDS "${stem}.manifest")
    target_sources(${library} PRIVATE "${copy}")
    target_compile_definitions(${library} PRIVATE ETCH_WITH_${upper})
  endforeach()
endfunction()

# For Hexagon and Helium, LLVM 19 can make wrong code without some flags: see etch's
# docs/building.md. A Clang with no back end for the core, such as Apple's, does not know them.
function(etch_add_llvm_flags library core flags)
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  set(CMAKE_REQUIRED_FLAGS "${flags}")
  check_cxx_source_compiles("int main() {}" ETCH_CAN_PASS_${core}_FLAGS)
  if(ETCH_CAN_PASS_${core}_FLAGS)
    target_compile_options(${library} PRIVATE "SHELL:${flags}")
  endif()
endfunction()

# Makes `library` from the model NAME in FOLDER, which was compiled for TARGET. LEVELS says that its
# source can be built for several CPUs.
function(etch_model_library library)
  cmake_parse_arguments(PARSE_ARGV 1 model "ASSEMBLY;LEVELS" "FOLDER;NAME;TARGET" "")
  set(stem "${model_FOLDER}/${model_NAME}")
  set(sources "${stem}.cpp")
  if(model_ASSEMBLY)
    list(APPEND sources "${stem}_weights_link.S")
    # The C++ driver assembles it, so that it gets the core's flags and the project needs no ASM.
    set_source_files_properties("${stem}_weights_link.S" PROPERTIES
      LANGUAGE CXX COMPILE_OPTIONS "-xassembler-with-cpp;-w")
  endif()
  # The manifest changes with any generated file.
  set_source_files_properties(${sources} PROPERTIES OBJECT_DEPENDS "${stem}.manifest")

  add_library(${library} STATIC ${sources})
  set_target_properties(${library} PROPERTIES UNITY_BUILD OFF CXX_SCAN_FOR_MODULES OFF)
  # So that it links into a plug-in too. Firmware has no shared libraries, and pays nothing.
  get_property(has_shared_libraries GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS)
  if(has_shared_libraries AND NOT DEFINED CMAKE_POSITION_INDEPENDENT_CODE)
    set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
  target_include_directories(${library} PUBLIC "${model_FOLDER}")
  target_compile_features(${library} PUBLIC cxx_std_17)
  if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
    return()
  endif()

  # Expression templates are many times slower unoptimised, so every build type optimises the model.
  # A project's -ffast-math stops here, so that infinite and NaN inputs keep ONNX's results.
  target_compile_options(${library} PRIVATE -O2 -fno-fast-math -fno-math-errno
    -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections)
  get_directory_property(options COMPILE_OPTIONS)
  # Code for any target may be built for Hexagon, and a project can name that in many places.
  get_filename_component(compiler "${CMAKE_CXX_COMPILER}" NAME)
  set(clues ${model_TARGET} ${CMAKE_SYSTEM_PROCESSOR} ${compiler} ${CMAKE_CXX_COMPILER_TARGET}
            ${CMAKE_CXX_FLAGS} ${options})
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang" AND clues MATCHES "[Hh]exagon")
    etch_add_llvm_flags(${library} HEXAGON "-mllvm -mno-pairing -mllvm -rdf-opt=false")
  elseif(CMAKE_CXX_COMPILER_ID MATCHES "Clang" AND clues MATCHES "cortex-m(52|55|85)|\\+mve")
    etch_add_llvm_flags(${library} HELIUM "-mllvm -enable-arm-maskedgatscat=false")
  endif()
  if(ETCH_MARCH)
    target_compile_options(${library} PRIVATE "-march=${ETCH_MARCH}")
  elseif(model_TARGET STREQUAL "host" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64"
         AND NOT "${CMAKE_CXX_FLAGS} ${options}" MATCHES "-march=|-mavx")
    # A build for several of Apple's architectures takes no x86 flags, and GCC on Windows does not
    # align the stack for AVX.
    if(model_LEVELS AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64"
       AND NOT (WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"))
      etch_add_levels(${library} "${stem}")
    else()
      message(STATUS "etch: ${library} will use only SSE2, which any x86-64 has. For full speed, "
                     "set -DETCH_MARCH=native, or x86-64-v3 for any CPU with AVX2.")
    endif()
  endif()
endfunction()
