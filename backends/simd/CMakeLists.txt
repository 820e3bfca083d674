cmake_minimum_required(VERSION 3.20)
project(simd VERSION 0.1.0 LANGUAGES C)
include(../../resources/cmake/Sample.cmake)

add_library(simd SHARED
  backend.c isa.c isa_portable.c ops.c
  conv_direct.c conv_rows.c conv_im2col.c conv_packed.c conv_scatter.c)

# Only this file may use AVX2, so that the plugin still loads on a CPU without it.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_sources(simd PRIVATE isa_avx2.c)
  set_source_files_properties(isa_avx2.c PROPERTIES COMPILE_OPTIONS -mavx2)
  target_compile_definitions(simd PRIVATE SIMD_HAVE_AVX2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  target_sources(simd PRIVATE isa_neon.c)
  target_compile_definitions(simd PRIVATE SIMD_HAVE_NEON)
endif()

install(TARGETS simd)
