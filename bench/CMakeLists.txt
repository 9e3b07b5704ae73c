find_package(benchmark REQUIRED)
find_package(Eigen3 REQUIRED)
find_package(xtensor 0.27 REQUIRED)

# Every contestant gets the same flags.
add_executable(expression_bench EXCLUDE_FROM_ALL
  expressions/main.cpp expressions/with_eigen.cpp expressions/with_etch.cpp
  expressions/with_loops.cpp expressions/with_xtensor.cpp)
target_compile_features(expression_bench PRIVATE cxx_std_20)
target_compile_options(expression_bench PRIVATE -O3 -march=native -fopenmp-simd -fno-math-errno)
target_compile_definitions(expression_bench PRIVATE NDEBUG XTENSOR_USE_XSIMD)
target_link_libraries(expression_bench PRIVATE
  etch::etch etch_warnings benchmark::benchmark Eigen3::Eigen xtensor)
