# What is installed besides programs and data, and the .deb and tarball that `cpack` makes.
install(FILES harness/cli/completion.bash DESTINATION share/bash-completion/completions RENAME moecheck)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC USE_SOURCE_PERMISSIONS)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "the moecheck authors")
set(CPACK_PACKAGE_FILE_NAME moecheck-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Compares kernels with a CPU reference, element by element, and logs to CSV.")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, git, python3")
# Listed by hand: dpkg-shlibdeps would make every user install the GPU runtimes, which only the GPU kernels need.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE libc ERROR_QUIET)
string(REGEX MATCH "[0-9.]+" libc "${libc}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${libc}), libstdc++6, libgomp1")
if(NOT MOECHECK_STATIC)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libopenblas0, libcsv3, libjansson4")
endif()
include(CPack)
