cmake_minimum_required(VERSION 3.22)
project(moecheck VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Accuracy harness for quantised mixture-of-experts GPU kernels")

option(MOECHECK_WERROR "Treat warnings as errors" OFF)
option(MOECHECK_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(MOECHECK_STATIC "Link OpenBLAS, libcsv and Jansson statically" OFF)
option(MOECHECK_TESTS "Build the tests (needs Check)" OFF)

include(GNUInstallDirs)
include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Hip.cmake)
include(cmake/Rooms.cmake)

# Each room may use those before it.
foreach(room base ref cases kernels/emulator kernels/layouts kernels/subject kernels/hip kernels/aiter_asm
        kernels/adapters kernels/faults reports planner harness)
  add_subdirectory(${room})
endforeach()

if(MOECHECK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/Packaging.cmake)
