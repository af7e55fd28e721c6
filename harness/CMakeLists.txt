get_property(rooms GLOBAL PROPERTY MOECHECK_ROOMS)
add_room(harness ${rooms})

file(GLOB commands CONFIGURE_DEPENDS commands/*.c)
foreach(source ${commands})
  get_filename_component(name ${source} NAME_WE)
  string(TOUPPER ${name} name)
  string(APPEND declarations "extern const Command COMMAND_${name};\n")
  string(APPEND entries "&COMMAND_${name}, ")
endforeach()
configure_file(cli/command_table.c.in command_table.c @ONLY)
target_sources(moecheck_harness PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/command_table.c)

add_executable(moecheck main.c)
target_link_libraries(moecheck PRIVATE moecheck_harness)
install(TARGETS moecheck DESTINATION bin)

add_data(shrink shrink/reproduce.py)
