# What a wheel holds beside the Python sources, or what `cmake --install` puts under a prefix.
# core/shipped.c looks for the data in both places.

if(SKBUILD)
  set_target_properties(attnfuzz PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS attnfuzz afz_library DESTINATION attnfuzz/bin)
  install(DIRECTORY corpus include known profiles DESTINATION attnfuzz PATTERN CMakeLists.txt EXCLUDE)
  return()
endif()

set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries are installed, under the prefix")
file(STRINGS core/base.h afz_version REGEX "#define AFZ_VERSION ")
string(REGEX MATCH "[0-9.]+" afz_version "${afz_version}")
set(data share/attnfuzz)

set_target_properties(attnfuzz PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
set_target_properties(afz_library PROPERTIES SOVERSION 0)
install(TARGETS afz_library)
install(DIRECTORY include/attnfuzz TYPE INCLUDE)
install(DIRECTORY corpus examples known profiles python DESTINATION ${data}
  PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)
install(PROGRAMS scripts/bisect.sh scripts/slurm.sh DESTINATION ${data}/scripts)
install(DIRECTORY docs DESTINATION share/doc/attnfuzz PATTERN *.1 EXCLUDE)
install(FILES LICENSE README.md DESTINATION share/doc/attnfuzz)
install(FILES docs/attnfuzz.1 DESTINATION share/man/man1)

# A plugin needs the headers, and links nothing.
add_library(afz_headers INTERFACE)
set_target_properties(afz_headers PROPERTIES EXPORT_NAME plugin)
target_include_directories(afz_headers INTERFACE $<INSTALL_INTERFACE:include>)
install(TARGETS afz_headers attnfuzz EXPORT afz_package)
install(EXPORT afz_package NAMESPACE attnfuzz:: FILE attnfuzz-config.cmake
  DESTINATION share/cmake/attnfuzz)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(attnfuzz-config-version.cmake VERSION ${afz_version}
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
configure_file(cmake/attnfuzz.pc.in attnfuzz.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/attnfuzz-config-version.cmake DESTINATION share/cmake/attnfuzz)
install(FILES ${PROJECT_BINARY_DIR}/attnfuzz.pc DESTINATION share/pkgconfig)
