# ExecuTorch's imported targets need 3.28.
cmake_minimum_required(VERSION 3.28)
project(executorch_ops VERSION 0.1.0 LANGUAGES C CXX)

set(EXECUTORCH_ROOT "" CACHE PATH "The executorch package's folder")
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import torch; print(torch.utils.cmake_prefix_path)"
  OUTPUT_VARIABLE torch_cmake OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
# In a conda environment that is a link, and Torch's dependencies lie beside its real folder.
file(REAL_PATH "${torch_cmake}/Torch" torch_config)
cmake_path(SET torch_prefix NORMALIZE "${torch_config}/../../..")
list(APPEND CMAKE_PREFIX_PATH "${torch_prefix}" "${EXECUTORCH_ROOT}/share/cmake")
find_package(Torch CONFIG REQUIRED)
find_package(executorch CONFIG REQUIRED)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra)

# Apart, because ExecuTorch has a copy of its own of Torch's c10 headers.
add_library(torch_op OBJECT torch_op.cc)
target_link_libraries(torch_op PRIVATE torch)
add_library(runtime_kernel OBJECT runtime_kernel.cc)
target_link_libraries(runtime_kernel PRIVATE executorch::runtime)

add_library(sample_ops_aot_lib SHARED)
target_link_libraries(sample_ops_aot_lib PRIVATE torch_op runtime_kernel)
install(TARGETS sample_ops_aot_lib)
