# Finds each library and wraps it in a target named deps::NAME.
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)

if(MOECHECK_STATIC)
  add_link_options(-static-libgcc -static-libstdc++)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libgomp.a OUTPUT_VARIABLE static_openmp
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU AND EXISTS ${static_openmp})
    set_target_properties(OpenMP::OpenMP_C PROPERTIES INTERFACE_LINK_LIBRARIES "${static_openmp};${CMAKE_DL_LIBS}")
  endif()
endif()

function(find_dependency_or_explain name header package)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${name})
  if(MOECHECK_STATIC)
    find_library(${name}_LIBRARY lib${name}.a)
  else()
    find_library(${name}_LIBRARY ${name})
  endif()
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
    message(FATAL_ERROR "${name} was not found. On Debian and Ubuntu, install ${package} or run ./dev build.")
  endif()
  add_library(deps::${name} INTERFACE IMPORTED)
  target_include_directories(deps::${name} INTERFACE ${${name}_INCLUDE_DIR})
  target_link_libraries(deps::${name} INTERFACE ${${name}_LIBRARY} Threads::Threads m)
endfunction()

find_dependency_or_explain(openblas cblas.h libopenblas-dev)
find_dependency_or_explain(csv csv.h libcsv-dev)
find_dependency_or_explain(jansson jansson.h libjansson-dev)

find_path(Random123_INCLUDE_DIR Random123/philox.h)
if(NOT Random123_INCLUDE_DIR)
  message(FATAL_ERROR "Random123 was not found. On Debian and Ubuntu, install librandom123-dev or run ./dev build.")
endif()

# try_optional_tool(RESULT WHAT COMMAND...): whether the command succeeds. If not, a warning quotes it and says that
# WHAT is left out. The answer is not cached, since a part of a toolchain may come or go between two builds.
function(try_optional_tool result what)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  string(COMPARE EQUAL "${status}" 0 works)
  if(NOT works)
    string(SUBSTRING "${output}" 0 1000 output)
    message(WARNING "Building without ${what}: ${ARGV2} failed (${status})\n${output}")
  endif()
  set(${result} ${works} PARENT_SCOPE)
endfunction()
