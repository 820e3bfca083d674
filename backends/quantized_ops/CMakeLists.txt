cmake_minimum_required(VERSION 3.20)
project(quantized_ops VERSION 0.1.0 LANGUAGES C)
include(../../resources/cmake/Sample.cmake)

add_library(quantized_ops_aot_lib SHARED quantized_ops.c)
target_link_libraries(quantized_ops_aot_lib PRIVATE m)
install(TARGETS quantized_ops_aot_lib)
