# All of the host but platform.h's functions. The firmware has these sources too.
set(HOST_SOURCES
  main.c options.c log.c parse.c
  tensor.c npy.c graph.c plugin.c quantize.c
  conv_config.c conv_sizes.c conv_contraction.c
  command_op.c command_tensor.c command_conv.c)
list(TRANSFORM HOST_SOURCES PREPEND "${CMAKE_CURRENT_LIST_DIR}/")
