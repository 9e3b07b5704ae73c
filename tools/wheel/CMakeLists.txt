# The project that scikit-build-core builds for pip. The command needs conda-forge's compiler and
# libraries, which pip cannot supply. So this leaves the work to `./dev install`, and the wheel holds
# the same files as any other installation.
cmake_minimum_required(VERSION 3.21)
project(etch_wheel LANGUAGES NONE)

# pip isolates a build through PYTHONPATH, which would hide the packages of ./dev's own Python.
install(CODE "set(dev [[${PROJECT_SOURCE_DIR}/../../dev]])")
install(CODE [[
  unset(ENV{PYTHONPATH})
  execute_process(COMMAND bash "${dev}" install "${CMAKE_INSTALL_PREFIX}" COMMAND_ERROR_IS_FATAL ANY)
]])
