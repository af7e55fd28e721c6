add_executable(mock-subject harness/mock_subject.c)
target_link_libraries(mock-subject PRIVATE moecheck_harness)
set_target_properties(mock-subject PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(faulty-in-class harness/class_arithmetic.c ../kernels/faults/main.c ../kernels/hip/catalogue.c)
target_link_libraries(faulty-in-class PRIVATE test_support)
set_target_properties(faulty-in-class PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
