# The fuzzers link only in a build by Clang with ETCH_FUZZ. Any other build just compiles them.
add_library(fuzz_mutate OBJECT mutate.cpp)
target_link_libraries(fuzz_mutate PUBLIC etch_importer ONNX::onnx protobuf::libprotobuf)

foreach(name model tensor weights)
  if(ETCH_FUZZ)
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${name}.cpp)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE fuzz_mutate etch_importer)
endforeach()
