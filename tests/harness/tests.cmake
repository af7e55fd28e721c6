add_executable(mock-subject harness/mock_subject.c)
target_link_libraries(mock-subject PRIVATE moecheck_harness)
set_target_properties(mock-subject PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
