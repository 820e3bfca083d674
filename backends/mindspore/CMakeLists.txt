cmake_minimum_required(VERSION 3.20)
project(mindspore_custom VERSION 0.1.0 LANGUAGES CXX)

set(MINDSPORE_ROOT "" CACHE PATH "The mindspore package's folder, with include/ and lib/")
set(headers "${MINDSPORE_ROOT}/include")
if(NOT EXISTS "${headers}/mindspore/include/custom_backend_api.h")
  message(FATAL_ERROR "MINDSPORE_ROOT='${MINDSPORE_ROOT}' has no custom_backend_api.h")
endif()

# MindSpore's headers include pybind11.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

add_library(custom_backend SHARED custom_backend.cc)
set_target_properties(custom_backend PROPERTIES
  CXX_STANDARD 17
  CXX_STANDARD_REQUIRED ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(custom_backend PRIVATE -Wall -Wextra)
# The wheel uses the old std::string ABI. With the new one the plugin links, but does not load.
target_compile_definitions(custom_backend PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
target_include_directories(custom_backend SYSTEM PRIVATE
  "${headers}"
  "${headers}/mindspore/core/include"
  "${headers}/mindspore/ccsrc"
  "${headers}/mindspore/ccsrc/include"
  "${headers}/third_party"
  "${headers}/third_party/include")
target_link_libraries(custom_backend PRIVATE
  Python::Module
  "${MINDSPORE_ROOT}/lib/libmindspore_backend_manager.so"
  "${MINDSPORE_ROOT}/lib/libmindspore_core.so")
install(TARGETS custom_backend)
