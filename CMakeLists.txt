cmake_minimum_required(VERSION 3.25)
project(kiln VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-missing-designated-field-initializers
                    -Wno-sign-compare)

include(cmake/embed_wgsl.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/native/|/cpu/run/")
add_library(kiln STATIC ${core_sources})
add_library(kiln::kiln ALIAS kiln)
target_compile_features(kiln PUBLIC cxx_std_20)
target_include_directories(kiln PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
# Operators run once a compilation and are much of the code, so they are built for size.
file(GLOB operator_sources CONFIGURE_DEPENDS src/onnx/operators/*.cpp src/graph/tensor_*.cpp)
set_source_files_properties(${operator_sources} PROPERTIES COMPILE_OPTIONS -Oz)
# So is what runs once for each weight, or once in all.
set_source_files_properties(src/compile/factor_scales.cpp src/compile/invert_packing.cpp src/compile/share_tables.cpp
                            src/gpu/weight_store.cpp src/runtime/owning.cpp src/runtime/restoration.cpp
                            src/runtime/warm_up.cpp PROPERTIES COMPILE_OPTIONS -Oz)
embed_wgsl(kiln ${CMAKE_CURRENT_SOURCE_DIR}/src/wgsl/templates)

if(EMSCRIPTEN)
  include(cmake/wasm.cmake)
else()
  include(cmake/native.cmake)
endif()
include(cmake/cpu.cmake)
