cmake_minimum_required(VERSION 3.20)
project(host VERSION 0.1.0 LANGUAGES C)
include(../cmake/Sample.cmake)

add_executable(host
  main.c options.c log.c parse.c
  tensor.c npy.c graph.c plugin.c quantize.c
  conv_config.c conv_sizes.c conv_contraction.c
  command_op.c command_tensor.c command_conv.c)
target_link_libraries(host PRIVATE ${CMAKE_DL_LIBS} m)
install(TARGETS host)
