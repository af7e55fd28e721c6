# A project of its own, since libFuzzer needs clang and its own instrumentation. fuzz.sh builds and runs it.
cmake_minimum_required(VERSION 3.22)
project(moecheck_fuzzers LANGUAGES C)
set(root ${PROJECT_SOURCE_DIR}/../..)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-std=c11 -O1 -gline-tables-only -Wall -Wextra -fsanitize=fuzzer-no-link,address,undefined
                    -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)
include_directories(${root} ${root}/kernels/subject/include)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/base/*.c ${root}/cases/*.c)
list(FILTER sources EXCLUDE REGEX "/(process|csv_writer|generate|routing|workload|suites)[^/]*$")
file(GLOB tables CONFIGURE_DEPENDS ${root}/ref/layer/*.c ${root}/ref/recipe/*.c)
add_library(parsers STATIC ${sources} ${tables} ${root}/ref/format/element.c ${root}/ref/format/quantize.c
            ${root}/ref/format/table.c ${root}/ref/stage/router.c ${root}/kernels/subject/load.c)

foreach(target spec recipe case_file message config)
  add_executable(${target} ${target}.c support.c)
  target_link_libraries(${target} parsers csv jansson m)
  target_link_options(${target} PRIVATE LINKER:--wrap=file_read,--wrap=path_exists,--wrap=path_is_folder)
endforeach()

# Tracing the comparisons of its edit distance would take half of all the time, and guide nothing.
set_source_files_properties(${root}/base/names.c PROPERTIES COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
