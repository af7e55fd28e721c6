add_executable(odd-reducer reduce/odd_reducer.c)
target_link_libraries(odd-reducer PRIVATE moecheck_ref moecheck_subject)
set_target_properties(odd-reducer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
