# Builds the C that etch generates. A copy of this is in each such model's own CMake file.

# Makes `library` from the model NAME in FOLDER.
function(etch_c_model_library library)
  cmake_parse_arguments(PARSE_ARGV 1 model "" "FOLDER;NAME" "")
  set(stem "${model_FOLDER}/${model_NAME}")
  # The source is C++ too, which is how a project that has not enabled C builds it.
  set(language C)
  if(NOT CMAKE_C_COMPILER_LOADED)
    set(language CXX)
  endif()
  set_source_files_properties("${stem}.c" PROPERTIES
    LANGUAGE ${language} OBJECT_DEPENDS "${stem}.manifest")
  add_library(${library} STATIC "${stem}.c")
  set_target_properties(${library} PROPERTIES UNITY_BUILD OFF C_STANDARD 99)
  target_include_directories(${library} PUBLIC "${model_FOLDER}")
  get_property(has_shared_libraries GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS)
  if(has_shared_libraries AND NOT DEFINED CMAKE_POSITION_INDEPENDENT_CODE)
    set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
  if(CMAKE_${language}_COMPILER_ID MATCHES "^(GNU|Clang|AppleClang)$" AND NOT MSVC)
    # A project's -ffast-math stops here, so that infinite and NaN inputs keep ONNX's results.
    target_compile_options(${library} PRIVATE -O2 -fno-fast-math -fno-math-errno
      -ffunction-sections -fdata-sections)
    target_link_libraries(${library} PUBLIC m)
  endif()
  # For Hexagon, LLVM 19 can make wrong code without these flags: see etch's docs/building.md.
  get_directory_property(options COMPILE_OPTIONS)
  get_filename_component(compiler "${CMAKE_${language}_COMPILER}" NAME)
  set(clues ${CMAKE_SYSTEM_PROCESSOR} ${compiler} ${CMAKE_${language}_COMPILER_TARGET}
            ${CMAKE_${language}_FLAGS} ${options})
  if(CMAKE_${language}_COMPILER_ID MATCHES "Clang" AND clues MATCHES "(^|[;= ])[Hh]exagon")
    target_compile_options(${library} PRIVATE "SHELL:-mllvm -mno-pairing -mllvm -rdf-opt=false")
  endif()
endfunction()
