find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(flatbuffers REQUIRED)
find_package(miniz REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(xsimd 13 REQUIRED)
find_package(Threads REQUIRED)

# An object library, since each operator family registers itself and nothing else refers to it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/runner/(harness|tracer)/|/cli/main\\.cpp$")
add_library(etch_importer OBJECT ${sources})
target_include_directories(etch_importer PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_features(etch_importer PUBLIC cxx_std_20)
# Folded constants must be the same on every machine, so nothing is contracted into an FMA.
target_compile_options(etch_importer PUBLIC -O1 -ffp-contract=off)
target_compile_definitions(etch_importer PUBLIC ETCH_NO_XSIMD _GLIBCXX_ASSERTIONS)
target_link_libraries(etch_importer
  PUBLIC etch::etch etch_warnings fmt::fmt Threads::Threads
  PRIVATE flatbuffers::flatbuffers miniz::miniz ONNX::onnx protobuf::libprotobuf nlohmann_json::nlohmann_json)

set_source_files_properties(base/version.cpp PROPERTIES
  COMPILE_DEFINITIONS ETCH_VERSION="${PROJECT_VERSION}" SKIP_PRECOMPILE_HEADERS ON)

# Parsing these takes most of each file's build time.
target_precompile_headers(etch_importer PRIVATE
  <algorithm> <deque> <filesystem> <functional> <list> <map> <memory> <optional> <ranges> <set>
  <span> <unordered_map> <variant> <fmt/ranges.h>)

add_executable(etch_command cli/main.cpp)
target_link_libraries(etch_command PRIVATE etch_importer CLI11::CLI11)
set_target_properties(etch_command PROPERTIES
  OUTPUT_NAME etch
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
if(NOT ETCH_FUZZ)
  add_subdirectory(runner/tracer)
endif()

# The command finds these beside itself. In a build tree they are links to the sources.
set(resources "${PROJECT_BINARY_DIR}/share/etch")
list(GET xsimd_INCLUDE_DIRS 0 xsimd_headers)
file(MAKE_DIRECTORY "${resources}/include" "${resources}/licences")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/LICENSE" "${resources}/licences/etch.txt" SYMBOLIC)
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/cmake/licences/xsimd.txt" "${resources}/licences/xsimd.txt"
     SYMBOLIC)
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/include/etch" "${resources}/include/etch" SYMBOLIC)
file(CREATE_LINK "${xsimd_headers}/xsimd" "${resources}/include/xsimd" SYMBOLIC)
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/runner/harness" "${resources}/harness" SYMBOLIC)
file(CREATE_LINK "${CMAKE_CXX_COMPILER}" "${resources}/c++" SYMBOLIC)
