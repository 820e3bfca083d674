cmake_minimum_required(VERSION 3.20)
project(ops C)
add_executable(ops ops.c)
