cmake_minimum_required(VERSION 3.20)
project(delegate VERSION 0.1.0 LANGUAGES C)
include(../../resources/cmake/Sample.cmake)

add_library(delegate SHARED delegate.c)
install(TARGETS delegate)
