# The fuzzers bring their own sanitizers, so one pass of them is enough.
if(NOT MOECHECK_SANITIZE)
  add_project_test(fuzz/seeded ${CMAKE_CURRENT_LIST_DIR}/fuzz.sh ${PROJECT_BINARY_DIR}/fuzz -runs=5000 -seed=1)
endif()
