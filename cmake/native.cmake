# The native parts of the library, the kiln command and the tests.
option(KILN_CLI "Build the kiln command" ${PROJECT_IS_TOP_LEVEL})
option(KILN_TESTS "Build the tests and benchmarks, which need what `make setup` installs" ${PROJECT_IS_TOP_LEVEL})
option(KILN_INSTALL "Make the rules of `cmake --install`" ${PROJECT_IS_TOP_LEVEL})

find_package(Threads REQUIRED)
find_library(WGPU_LIBRARY wgpu_native REQUIRED)
find_path(WGPU_INCLUDE_DIR wgpu.h REQUIRED)
find_file(LAVAPIPE_ICD lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json PATH_SUFFIXES share/vulkan/icd.d)

# Libraries are found beside the program first, so that a copy of it runs on a machine without the environment.
get_filename_component(environment_libraries ${WGPU_LIBRARY} DIRECTORY)
set(CMAKE_BUILD_RPATH $ORIGIN ${environment_libraries})

file(GLOB native_sources CONFIGURE_DEPENDS src/api/native/*.cpp src/generate/native/*.cpp src/backend/cpu/native/*.cpp
     src/backend/webgpu/*.cpp)
target_sources(kiln PRIVATE ${native_sources})
# So that it can be part of a shared library, as of Python's module.
set(linkable_anywhere POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
set_target_properties(kiln PROPERTIES ${linkable_anywhere})
target_include_directories(kiln SYSTEM PRIVATE ${WGPU_INCLUDE_DIR})
target_link_libraries(kiln PRIVATE $<BUILD_INTERFACE:${WGPU_LIBRARY}> $<INSTALL_INTERFACE:kiln::wgpu> Threads::Threads
                      ${CMAKE_DL_LIBS})
if(LAVAPIPE_ICD)
  set_source_files_properties(src/backend/webgpu/adapter.cpp PROPERTIES
                              COMPILE_DEFINITIONS KILN_LAVAPIPE_ICD="${LAVAPIPE_ICD}")
endif()

if(KILN_CLI)
  find_package(CLI11 REQUIRED)
  find_package(nlohmann_json REQUIRED)
  find_path(MINIZ_INCLUDE_DIR miniz/miniz.h REQUIRED)
  # All of the command but main(), since the Python package has it too.
  file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.cpp)
  list(FILTER cli_sources EXCLUDE REGEX "/main.cpp")
  add_library(kiln_commands STATIC ${cli_sources})
  set_target_properties(kiln_commands PROPERTIES ${linkable_anywhere})
  target_compile_definitions(kiln_commands PRIVATE KILN_VERSION="${PROJECT_VERSION}")
  target_include_directories(kiln_commands SYSTEM PRIVATE ${MINIZ_INCLUDE_DIR})
  target_precompile_headers(kiln_commands PRIVATE ${standard_headers})
  target_link_libraries(kiln_commands PUBLIC kiln PRIVATE $<BUILD_LOCAL_INTERFACE:CLI11::CLI11>
                        $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json>)
  foreach(name png16 jpeg exif miniz)
    find_library(${name}_library ${name} REQUIRED)
    target_link_libraries(kiln_commands PRIVATE ${${name}_library})
  endforeach()
  # These hold the header-only libraries, which are slow to optimise and do no work that counts.
  set_source_files_properties(cli/command_line.cpp cli/json.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
  add_executable(kiln_cli cli/main.cpp)
  set_target_properties(kiln_cli PROPERTIES OUTPUT_NAME kiln)
  target_link_libraries(kiln_cli PRIVATE kiln_commands)
  export(TARGETS kiln kiln_commands FILE kiln-build-targets.cmake)
endif()

if(KILN_TESTS)
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/*.cpp)
  find_package(GTest REQUIRED)
  add_executable(kiln_tests ${test_sources})
  target_compile_options(kiln_tests PRIVATE -O0)
  set_source_files_properties(tests/onnx/ops/page_test.cpp tests/generate/conversation_test.cpp PROPERTIES
                              COMPILE_DEFINITIONS KILN_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
  target_include_directories(kiln_tests PRIVATE src tests)
  target_include_directories(kiln_tests SYSTEM PRIVATE node_modules/protozero/include ${WGPU_INCLUDE_DIR})
  target_precompile_headers(kiln_tests PRIVATE <gtest/gtest.h> ${common_headers})
  target_link_libraries(kiln_tests PRIVATE kiln GTest::gtest_main)

  find_package(nlohmann_json REQUIRED)
  add_executable(kernel_sweep EXCLUDE_FROM_ALL bench/kernels/kernel_sweep.cpp bench/kernels/sweep_problems.cpp)
  target_include_directories(kernel_sweep PRIVATE src)
  target_link_libraries(kernel_sweep PRIVATE kiln nlohmann_json::nlohmann_json)
  # For clang-tidy's flags. python/CMakeLists.txt builds the module.
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  file(GLOB python_sources CONFIGURE_DEPENDS python/core/*.cpp)
  add_library(python_core OBJECT EXCLUDE_FROM_ALL ${python_sources})
  target_include_directories(python_core SYSTEM PRIVATE ${Python_INCLUDE_DIRS} ${Python_SITELIB}/nanobind/include)
  target_link_libraries(python_core PRIVATE kiln)
  add_subdirectory(bench/chips EXCLUDE_FROM_ALL)
  add_subdirectory(fuzz EXCLUDE_FROM_ALL)
endif()

if(KILN_INSTALL)
  include(cmake/install.cmake)
endif()
