find_package(benchmark REQUIRED)
find_package(Eigen3 REQUIRED)
find_package(xtensor 0.27 REQUIRED)

# Every contestant gets the same flags.
function(add_contest name)
  add_executable(${name} EXCLUDE_FROM_ALL expressions/main.cpp ${ARGN})
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_compile_options(${name} PRIVATE -O3 -march=native -fopenmp-simd -fno-math-errno)
  target_compile_definitions(${name} PRIVATE NDEBUG XTENSOR_USE_XSIMD)
  target_link_libraries(${name} PRIVATE
    etch::etch etch_warnings benchmark::benchmark Eigen3::Eigen xtensor ${CMAKE_DL_LIBS})
endfunction()

add_contest(expression_bench expressions/with_eigen.cpp expressions/with_etch.cpp
  expressions/with_loops.cpp expressions/with_xtensor.cpp)
add_contest(signal_bench signal/with_eigen.cpp signal/with_etch.cpp signal/with_fftw.cpp
  signal/with_loops.cpp)
