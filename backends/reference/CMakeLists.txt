cmake_minimum_required(VERSION 3.20)
project(reference VERSION 0.1.0 LANGUAGES C)
include(../../resources/cmake/Sample.cmake)

add_library(reference SHARED reference.c)
install(TARGETS reference)
