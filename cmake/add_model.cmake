# etch_add_model(library MODEL file.onnx [TARGET core] [NAME name] [OPTIONS option...])
#
# Makes a static library from an ONNX or TensorFlow Lite model, and regenerates it when the model
# changes. OPTIONS go to `etch compile`. docs/building.md has the details.

include("${CMAKE_CURRENT_LIST_DIR}/model_library.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/c_model_library.cmake")

function(etch_add_model library)
  cmake_parse_arguments(PARSE_ARGV 1 model "" "MODEL;TARGET;NAME" "OPTIONS")
  if(NOT DEFINED model_MODEL OR DEFINED model_UNPARSED_ARGUMENTS
     OR model_OPTIONS MATCHES "(^|;)(--name|--target|--output|-o)(=|;|$)")
    message(FATAL_ERROR "usage: etch_add_model(library MODEL file.onnx [TARGET core] [NAME name] "
                        "[OPTIONS option...]), with no --target, --name or -o among the options")
  endif()
  if(NOT DEFINED model_TARGET)
    set(model_TARGET host)
  endif()
  if(NOT DEFINED model_NAME)
    set(model_NAME "${library}")
  endif()
  get_filename_component(file "${model_MODEL}" ABSOLUTE)

  # The command runs on the build machine, so a cross build's root path does not apply.
  find_program(ETCH_COMMAND etch HINTS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../bin"
               NO_CMAKE_FIND_ROOT_PATH DOC "The etch command")
  if(NOT ETCH_COMMAND)
    message(FATAL_ERROR "etch_add_model needs the etch command: install etch's archive or wheel, "
                        "then put the command on PATH or set -DETCH_COMMAND=/path/to/etch")
  endif()
  execute_process(COMMAND "${ETCH_COMMAND}" "--identifier=${model_NAME}"
    OUTPUT_VARIABLE name OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(is_c FALSE)
  if(model_OPTIONS MATCHES "(^|;)--language[=;]c(;|$)")
    set(is_c TRUE)
  endif()
  if(NOT name STREQUAL model_NAME AND is_c)
    message(STATUS "etch: ${library} has the header ${name}.h")
  elseif(NOT name STREQUAL model_NAME)
    message(STATUS "etch: ${library} has the namespace ${name} and the header ${name}.hpp")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/etch_models/${library}")
  set(stem "${folder}/${name}")
  set(products "${stem}.cpp" "${stem}.h" "${stem}.hpp" "${stem}_weights.hpp" "${stem}.manifest")
  set(assembly "")
  if(is_c)
    set(products "${stem}.c" "${stem}.h" "${stem}.manifest")
  elseif(NOT "--weights-as-arrays" IN_LIST model_OPTIONS)
    set(assembly ASSEMBLY)
    list(APPEND products "${stem}_weights_link.S")
  endif()
  if("--weights-at-run-time" IN_LIST model_OPTIONS)
    list(APPEND products "${stem}.weights")
  endif()
  set(levels "")
  if(model_TARGET STREQUAL "host" AND NOT model_OPTIONS MATCHES "(^|;)(--custom|--backend)(=|;)")
    set(levels LEVELS)
  endif()
  # A clean removes the manifest, and with it etch's claim to whatever is left in the folder.
  set_property(DIRECTORY APPEND PROPERTY ADDITIONAL_CLEAN_FILES "${folder}")
  add_custom_command(
    OUTPUT "${stem}.d"
    BYPRODUCTS ${products}
    COMMAND "${ETCH_COMMAND}" compile "${file}" -o "${folder}" --name "${name}"
            --target "${model_TARGET}" --depfile ${model_OPTIONS}
    DEPENDS "${file}" "${ETCH_COMMAND}"
    DEPFILE "${stem}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Generating the model ${library}"
    VERBATIM)
  if(is_c)
    etch_c_model_library(${library} FOLDER "${folder}" NAME "${name}")
  else()
    etch_model_library(${library} FOLDER "${folder}" NAME "${name}" TARGET "${model_TARGET}"
                       ${assembly} ${levels})
  endif()
  target_sources(${library} PRIVATE "${stem}.d")
endfunction()
