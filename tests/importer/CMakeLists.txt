file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(importer_tests ${sources})
target_link_libraries(importer_tests PRIVATE etch_importer ONNX::onnx Catch2::Catch2WithMain)
catch_discover_tests(importer_tests TEST_PREFIX "importer/")
