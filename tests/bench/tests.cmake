add_executable(dgemm-rate EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/dgemm_rate.c)
target_link_libraries(dgemm-rate PRIVATE moecheck_harness)
add_executable(sgemm-moe EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/sgemm_moe.c)
target_link_libraries(sgemm-moe PRIVATE moecheck_harness)
