option(MOECHECK_CUDA "Build the kernels for NVIDIA GPUs if nvcc is found" ON)
set(MOECHECK_CUDA_ARCH 90 CACHE STRING "Compute capability to compile for; other GPUs from 80 on get PTX")
set(MOECHECK_HIP_ARCHS "" CACHE STRING "AMD targets; empty means this machine's GPUs, or else all that are supported")

# The host code is shared by the three programs.
file(GLOB host_code CONFIGURE_DEPENDS *.c)
add_library(moecheck_built_in OBJECT ${host_code})
target_link_libraries(moecheck_built_in PUBLIC moecheck_subject moecheck_layouts)

function(add_kernel_program build)
  add_executable(moecheck-kernels-${build} ${ARGN})
  set_target_properties(moecheck-kernels-${build} PROPERTIES LINKER_LANGUAGE CXX INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_libraries(moecheck-kernels-${build} PRIVATE moecheck_built_in Threads::Threads)
  install(TARGETS moecheck-kernels-${build} DESTINATION bin)
endfunction()

add_kernel_program(host device/stages.cpp device/host_device.cpp device/host_matrix_unit.cpp)
target_compile_options(moecheck-kernels-host PRIVATE -fno-math-errno -fno-trapping-math -fno-strict-aliasing)
# The matrix unit stands for hardware: it touches only registers, and instrumenting it would slow every test tenfold.
set_source_files_properties(device/host_matrix_unit.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast;-fno-sanitize=all")

if(NOT MOECHECK_SANITIZE)
  include(GpuBuilds.cmake)
endif()
