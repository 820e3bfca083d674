cmake_minimum_required(VERSION 3.20)
project(norm_ops LANGUAGES CXX)

find_package(tvm_ffi CONFIG REQUIRED)

add_library(norm_ops SHARED src/rms_norm.cc)
set_target_properties(norm_ops PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(norm_ops PRIVATE -Wall -Wextra)
# libtvm_ffi.so needs no RPATH: importing tvm_ffi has loaded it.
target_link_libraries(norm_ops PRIVATE tvm_ffi::header tvm_ffi::shared)
install(TARGETS norm_ops DESTINATION norm_ops)
