add_room(subject moecheck_base ${CMAKE_DL_LIBS})
target_include_directories(moecheck_subject PUBLIC include)

# The installed copy exports only the header's functions, so that base's names cannot clash with a user's.
add_library(moecheck-subject SHARED serve.c)
target_include_directories(moecheck-subject PRIVATE include)
# Named by file, to leave out base's own libraries: a static Jansson cannot go into a shared library.
find_library(MOECHECK_SHARED_JANSSON jansson REQUIRED)
add_dependencies(moecheck-subject moecheck_subject moecheck_base)
target_link_libraries(moecheck-subject PRIVATE
  $<TARGET_FILE:moecheck_subject> $<TARGET_FILE:moecheck_base> ${MOECHECK_SHARED_JANSSON} m ${CMAKE_DL_LIBS})
target_link_options(moecheck-subject PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(moecheck-subject PROPERTIES SOVERSION 1)

file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(moecheck-subject.pc.in moecheck-subject.pc @ONLY)
install(TARGETS moecheck-subject LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/moecheck TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/moecheck-subject.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
