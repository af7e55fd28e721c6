# All but main.c and launch.c is free of HIP, so it is built and tested everywhere.
add_library(moecheck_aiter_asm STATIC arguments.c families.c objects.c quantise.c recipes.c stage1.c weights.c)
target_link_libraries(moecheck_aiter_asm PUBLIC moecheck_subject moecheck_layouts)
set_property(GLOBAL APPEND PROPERTY MOECHECK_ROOMS moecheck_aiter_asm)

if(TARGET deps::hip)
  add_executable(moecheck-aiter-asm main.c launch.c)
  set_target_properties(moecheck-aiter-asm PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_libraries(moecheck-aiter-asm PRIVATE moecheck_aiter_asm deps::hip)
  install(TARGETS moecheck-aiter-asm DESTINATION bin)
endif()
