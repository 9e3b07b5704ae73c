file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(library_tests ${sources})
target_link_libraries(library_tests PRIVATE etch::etch etch_warnings Catch2::Catch2WithMain)
target_compile_options(library_tests PRIVATE
  -O1 -march=native -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(library_tests PRIVATE -fsanitize=address,undefined)
catch_discover_tests(library_tests TEST_PREFIX "library/")
