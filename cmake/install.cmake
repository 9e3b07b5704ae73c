# What `cmake --install` and CPack lay out. The command and the CMake package find everything from
# their own places, so the folders are fixed and the whole can be moved.

include(CMakePackageConfigHelpers)

install(DIRECTORY include/etch DESTINATION include)
install(FILES LICENSE DESTINATION share/etch/licences RENAME etch.txt)
install(DIRECTORY docs examples DESTINATION share/doc/etch
        PATTERN build EXCLUDE PATTERN __pycache__ EXCLUDE)

# The package is put together in the build tree, where it works too.
set(package "${PROJECT_BINARY_DIR}/share/etch/cmake")
set(installed_headers ../../../include)
if(ETCH_BUILD_IMPORTER)
  set(installed_headers ../include)
endif()
configure_file(cmake/etch-config.cmake.in "${package}/etch-config.cmake" @ONLY)
configure_file(cmake/add_model.cmake "${package}" COPYONLY)
configure_file(cmake/model_library.cmake "${package}" COPYONLY)
configure_file(cmake/c_model_library.cmake "${package}" COPYONLY)
write_basic_package_version_file("${package}/etch-config-version.cmake"
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(DIRECTORY "${package}" DESTINATION share/etch)

if(ETCH_BUILD_IMPORTER)
  list(GET xsimd_INCLUDE_DIRS 0 xsimd_headers)
  # CMake would otherwise pad the build tree's run path with empty entries, which mean the working
  # folder. bundle_libraries.cmake cuts the installed one down.
  set_target_properties(etch_command PROPERTIES
    INSTALL_RPATH "$ORIGIN/../lib/etch" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS etch_command DESTINATION bin)
  if(TARGET etch_tracer)
    install(TARGETS etch_tracer DESTINATION lib/etch)
    install(CODE [[file(RPATH_REMOVE FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/etch/tracer.so")]])
  endif()
  install(DIRECTORY include/etch "${xsimd_headers}/xsimd" DESTINATION share/etch/include)
  install(DIRECTORY importer/runner/harness cmake/licences DESTINATION share/etch)
  install(CODE "set(etch_command [[$<TARGET_FILE:etch_command>]])")
  install(SCRIPT cmake/bundle_libraries.cmake)
  # conda-forge's start-up object has a note that asks for x86-64-v2, though it uses none of those
  # instructions. With that note, the loader would refuse the command on an older CPU.
  install(CODE "set(objcopy [[${CMAKE_OBJCOPY}]])")
  install(CODE [[execute_process(COMMAND "${objcopy}" --remove-section=.note.gnu.property
    "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/bin/etch" COMMAND_ERROR_IS_FATAL ANY)]])
endif()

if(PROJECT_IS_TOP_LEVEL)
  string(TOLOWER "${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}" CPACK_SYSTEM_NAME)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
