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
target_include_directories(kiln SYSTEM PRIVATE ${WGPU_INCLUDE_DIR})
target_link_libraries(kiln PRIVATE $<BUILD_INTERFACE:${WGPU_LIBRARY}> $<INSTALL_INTERFACE:kiln::wgpu> Threads::Threads
                      ${CMAKE_DL_LIBS})
if(LAVAPIPE_ICD)
  set_source_files_properties(src/backend/webgpu/adapter.cpp PROPERTIES
                              COMPILE_DEFINITIONS KILN_LAVAPIPE_ICD="${LAVAPIPE_ICD}")
endif()

if(KILN_CLI)
  file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
  find_package(CLI11 REQUIRED)
  find_package(nlohmann_json REQUIRED)
  find_package(PNG REQUIRED)
  find_library(LIBJPEG jpeg REQUIRED)
  find_library(EXIF_LIBRARY exif REQUIRED)
  add_executable(kiln_cli ${cli_sources})
  set_target_properties(kiln_cli PROPERTIES OUTPUT_NAME kiln)
  target_compile_definitions(kiln_cli PRIVATE KILN_VERSION="${PROJECT_VERSION}")
  target_link_libraries(kiln_cli PRIVATE kiln CLI11::CLI11 nlohmann_json::nlohmann_json PNG::PNG ${LIBJPEG}
                        ${EXIF_LIBRARY})
  # These hold the header-only libraries, which are slow to optimise and do no work that counts.
  set_source_files_properties(cli/main.cpp cli/json.cpp PROPERTIES COMPILE_OPTIONS -O0)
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
  target_precompile_headers(kiln_tests PRIVATE <gtest/gtest.h>)
  target_link_libraries(kiln_tests PRIVATE kiln GTest::gtest_main)

  find_package(nlohmann_json REQUIRED)
  add_executable(kernel_sweep EXCLUDE_FROM_ALL bench/kernels/kernel_sweep.cpp bench/kernels/sweep_problems.cpp)
  target_include_directories(kernel_sweep PRIVATE src)
  target_link_libraries(kernel_sweep PRIVATE kiln nlohmann_json::nlohmann_json)
  add_subdirectory(bench/chips EXCLUDE_FROM_ALL)
  add_subdirectory(fuzz EXCLUDE_FROM_ALL)
endif()

if(KILN_INSTALL)
  include(cmake/install.cmake)
endif()
