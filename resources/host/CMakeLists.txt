cmake_minimum_required(VERSION 3.20)
project(host VERSION 0.1.0 LANGUAGES C)
include(../cmake/Sample.cmake)
include(sources.cmake)

add_executable(host ${HOST_SOURCES} platform_posix.c)
target_link_libraries(host PRIVATE ${CMAKE_DL_LIBS} m)
install(TARGETS host)
