cmake_minimum_required(VERSION 3.20)
project(helium VERSION 0.1.0 LANGUAGES C)
include(../../resources/cmake/Sample.cmake)

# Also in Debug: the instruction counts and sizes of unoptimised code would say nothing.
add_compile_options(-O2 -ffunction-sections -fdata-sections)

add_library(helium STATIC backend.c ops.c kernels_helium.c kernels_scalar.c)
target_include_directories(helium PUBLIC .)
set_source_files_properties(kernels_scalar.c PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
install(TARGETS helium)
install(FILES helium.h ../../resources/include/backend_abi.h TYPE INCLUDE)

add_subdirectory(../../resources/firmware firmware)
