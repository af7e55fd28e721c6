# add_room(NAME LIBRARY...): every C file under the current folder but main.c, as the static library moecheck_NAME.
function(add_room name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(moecheck_${name} STATIC ${sources})
  target_link_libraries(moecheck_${name} PUBLIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY MOECHECK_ROOMS moecheck_${name})
endfunction()

# add_data(FOLDER FILE...): files that moecheck reads at run time, under share/moecheck/FOLDER, built and installed.
function(add_data folder)
  foreach(file ${ARGN})
    get_filename_component(name ${file} NAME)
    configure_file(${file} ${PROJECT_BINARY_DIR}/share/moecheck/${folder}/${name} COPYONLY)
  endforeach()
  install(FILES ${ARGN} DESTINATION share/moecheck/${folder})
endfunction()
