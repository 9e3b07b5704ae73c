# Unoptimised, since the sanitisers then see every access and the many shapes build fastest.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(library_tests ${sources} oracle.cpp support.cpp)
target_compile_features(library_tests PRIVATE cxx_std_20)
find_package(xtensor 0.27 REQUIRED)
target_link_libraries(library_tests PRIVATE etch::etch etch_warnings Catch2::Catch2WithMain xtensor)
# GCC ignores Catch2's own request for -Wno-parentheses inside generic lambdas.
target_compile_options(library_tests PRIVATE
  -O0 -march=native -fsanitize=address,undefined -fno-sanitize-recover=all -Wno-parentheses)
# Traps build much faster than reports. Undefined behaviour is a SIGILL: for its message, drop this.
target_compile_options(library_tests PRIVATE -fsanitize-trap=undefined)
target_compile_definitions(library_tests PRIVATE ETCH_FAULT_HANDLER=throw_fault)
target_link_options(library_tests PRIVATE -fsanitize=address,undefined)
catch_discover_tests(library_tests TEST_PREFIX "library/")

# The error bounds hold with and without a fused multiply-add, which the default flags of x86 lack.
foreach(flags IN ITEMS native baseline)
  add_executable(accuracy_${flags} accuracy.cpp)
  target_compile_features(accuracy_${flags} PRIVATE cxx_std_20)
  target_link_libraries(accuracy_${flags} PRIVATE etch::etch etch_warnings Catch2::Catch2WithMain)
  target_compile_options(accuracy_${flags} PRIVATE -O2 $<$<STREQUAL:${flags},native>:-march=native>)
  catch_discover_tests(accuracy_${flags} TEST_PREFIX "library/${flags}/")
endforeach()
set_target_properties(accuracy_baseline PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # linted once
