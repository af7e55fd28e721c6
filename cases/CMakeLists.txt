add_room(cases moecheck_ref OpenMP::OpenMP_C)
target_include_directories(moecheck_cases SYSTEM PUBLIC ${Random123_INCLUDE_DIR})

file(GLOB suites CONFIGURE_DEPENDS suites/*.csv)
add_data(suites ${suites})
add_data(factors factors/gate.csv)
