add_room(subject moecheck_base)
target_include_directories(moecheck_subject PUBLIC include)

# The installed copy exports only the header's functions, so that base's names cannot clash with a user's.
add_library(moecheck-subject SHARED serve.c)
target_link_libraries(moecheck-subject PRIVATE moecheck_subject)
target_link_options(moecheck-subject PRIVATE
  LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(moecheck-subject PROPERTIES SOVERSION 1)

file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(moecheck-subject.pc.in moecheck-subject.pc @ONLY)
install(TARGETS moecheck-subject LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/moecheck TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/moecheck-subject.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
