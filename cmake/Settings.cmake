# Language levels, warnings and sanitizers for every target.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE MOECHECK_VERSION="${PROJECT_VERSION}")
# No fused multiply-adds: generated data must be the same bytes on every CPU.
add_compile_options(-Wall -Wextra -ffp-contract=off)
if(MOECHECK_WERROR)
  add_compile_options(-Werror)
endif()
if(MOECHECK_SANITIZE)
  # Reports need only line numbers. The rest of -g, and -O2, cost more time to compile than they are worth.
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
