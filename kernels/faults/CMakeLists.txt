add_room(faults moecheck_ref moecheck_layouts moecheck_subject)
target_include_directories(moecheck_faults PRIVATE ${Random123_INCLUDE_DIR})

add_executable(moecheck-faulty main.c ../hip/catalogue.c)
target_link_libraries(moecheck-faulty PRIVATE moecheck_faults)
install(TARGETS moecheck-faulty DESTINATION bin)
