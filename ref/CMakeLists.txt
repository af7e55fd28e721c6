add_room(ref moecheck_base deps::openblas OpenMP::OpenMP_C)
# Nothing here reads errno or the floating-point flags, and the element-wise loops vectorise only without them.
target_compile_options(moecheck_ref PRIVATE -fno-math-errno -fno-trapping-math)
# As in dgemm, fusing a multiplication with an addition changes at most the last bit, which the bounds allow for.
set_source_files_properties(stage/split_product.c stage/spread.c stage/strip.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
if(MOECHECK_SANITIZE) # the tests spend their time here, but strip.c would take half a minute to compile
  target_compile_options(moecheck_ref PRIVATE -O2)
  set_property(SOURCE stage/strip.c APPEND PROPERTY COMPILE_OPTIONS -O1)
endif()
