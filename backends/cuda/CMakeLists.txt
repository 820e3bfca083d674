cmake_minimum_required(VERSION 3.20)
# Machine code for two generations, and PTX from which a driver compiles for any later one.
set(CMAKE_CUDA_ARCHITECTURES 75-real 80 CACHE STRING "The GPUs to build for")
project(cuda_backend VERSION 0.1.0 LANGUAGES CUDA)

add_library(cuda_backend SHARED backend.cu)
target_include_directories(cuda_backend PRIVATE ../../resources/include)
set_target_properties(cuda_backend PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
install(TARGETS cuda_backend)
