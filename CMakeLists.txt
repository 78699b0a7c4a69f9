cmake_minimum_required(VERSION 3.25)
# The one version of the library, the npm packages, the wheel and the site.
file(READ package.json package)
string(JSON version GET "${package}" version)
project(kiln VERSION ${version} LANGUAGES CXX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS package.json)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-missing-designated-field-initializers
                    -Wno-sign-compare)

include(cmake/embed_wgsl.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/native/|/webgpu/|/cpu/run/")
add_library(kiln STATIC ${core_sources})
add_library(kiln::kiln ALIAS kiln)
target_compile_features(kiln PUBLIC cxx_std_20)
target_include_directories(kiln PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
# Parsing these is most of what a file takes to compile.
set(standard_headers <algorithm> <array> <cmath> <coroutine> <deque> <functional> <map> <memory> <mutex> <numeric>
    <optional> <set> <span> <string> <unordered_map> <vector>)
set(common_headers ${standard_headers} <base/error.h> <base/task.h> <base/text.h> <device/target.h> <ir/expr/rewrite.h>
    <ir/graph/graph.h> <ir/plan/plan.h>)
target_precompile_headers(kiln PRIVATE ${common_headers})
set_source_files_properties(src/exec/context.cpp PROPERTIES COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")
embed_wgsl(kiln ${CMAKE_CURRENT_SOURCE_DIR}/src/backend/wgsl/templates)

if(EMSCRIPTEN)
  include(cmake/wasm.cmake)
else()
  include(cmake/native.cmake)
endif()
include(cmake/cpu.cmake)
