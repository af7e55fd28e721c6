add_executable(top1-router kernels/top1_router.c)
target_link_libraries(top1-router PRIVATE moecheck_subject m)
