cmake_minimum_required(VERSION 3.20)
project(ops VERSION 2.0 LANGUAGES C)
add_library(ops SHARED ops.c)
