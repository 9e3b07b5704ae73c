# Run at install time: copies the shared libraries that `etch_command` loads, other than the
# system's own, to lib/etch, and makes that folder its whole run path.

if(POLICY CMP0207)
  cmake_policy(SET CMP0207 NEW)
endif()
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES "${etch_command}"
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so"
  POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/")

# Each goes in under the name that it is loaded by, since a wheel cannot hold links.
foreach(library IN LISTS libraries)
  get_filename_component(name "${library}" NAME)
  file(REAL_PATH "${library}" contents)
  file(INSTALL "${contents}" DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/etch" TYPE FILE
       RENAME "${name}")
endforeach()
file(RPATH_SET FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/bin/etch"
     NEW_RPATH "$ORIGIN/../lib/etch")
