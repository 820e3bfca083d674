cmake_minimum_required(VERSION 3.20)
project(tvm_ffi_ops VERSION 0.1.0 LANGUAGES CXX)

# The package asks Python_EXECUTABLE for its headers and library, and only warns if that has none.
find_package(tvm_ffi CONFIG REQUIRED)
if(NOT EXISTS "${tvm_ffi_INCLUDE_DIR}/tvm/ffi/function.h")
  message(FATAL_ERROR "Python_EXECUTABLE='${Python_EXECUTABLE}' has no apache-tvm-ffi")
endif()

add_library(tvm_ffi_ops SHARED ops.cc)
set_target_properties(tvm_ffi_ops PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(tvm_ffi_ops PRIVATE -Wall -Wextra)
target_link_libraries(tvm_ffi_ops PRIVATE tvm_ffi::header tvm_ffi::shared)
install(TARGETS tvm_ffi_ops)
