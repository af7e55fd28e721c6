# Each NAME_test.c is a Check program and each NAME_test.sh an end-to-end script; both are found by their names.
# A folder that needs more has its own tests.cmake.
find_package(PkgConfig REQUIRED)
pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)
get_property(rooms GLOBAL PROPERTY MOECHECK_ROOMS)
set(MOECHECK_VECTORS ${PROJECT_SOURCE_DIR}/../shared/vectors CACHE PATH "Conformance vectors; optional")

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC ${rooms} PkgConfig::CHECK)

# add_project_test(NAME COMMAND...): status 77 means skipped.
function(add_project_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT
    "MOECHECK_BUILD=${PROJECT_BINARY_DIR};MOECHECK_SOURCE=${PROJECT_SOURCE_DIR};MOECHECK_VECTORS=${MOECHECK_VECTORS};OMP_WAIT_POLICY=passive")
endfunction()

file(GLOB_RECURSE programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
if(NOT TARGET moecheck_emulator)
  list(FILTER programs EXCLUDE REGEX "^emulator/")
endif()
foreach(source ${programs})
  string(REGEX REPLACE "_test\\.c$" "" name ${source})
  string(REPLACE "/" "_" target test_${name})
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE test_support)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_project_test(${name} ${target})
endforeach()

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.sh)
foreach(script ${scripts})
  string(REGEX REPLACE "_test\\.sh$" "" name ${script})
  add_project_test(${name} bash ${CMAKE_CURRENT_SOURCE_DIR}/${script})
endforeach()

file(GLOB extras CONFIGURE_DEPENDS */tests.cmake)
foreach(extra ${extras})
  include(${extra})
endforeach()

# These take longest, so they start first.
set_tests_properties(e2e/install emulator/gfx942 emulator/gfx950 emulator/gfx1250 emulator/programs emulator/triton
  emulator/tutorial release/files PROPERTIES COST 300)
