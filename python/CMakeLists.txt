# What scikit-build-core builds for a wheel: the module kiln_onnx._core, for the Python that runs pip. The libraries
# under it are the checkout's own build, with the compiler and the packages that `make setup` installs.
cmake_minimum_required(VERSION 3.26)
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH checkout)
set(environment ${checkout}/.env)
# pip isolates its builds through PYTHONPATH, which would hide the environment's packages from its own Python.
execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH make native WORKING_DIRECTORY ${checkout}
                COMMAND_ERROR_IS_FATAL ANY)
set(CMAKE_CXX_COMPILER ${environment}/bin/clang++)
project(kiln_onnx LANGUAGES CXX)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)
include(${checkout}/build/native/kiln-build-targets.cmake)

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp)
# The library's own adapter.cpp knows the path of the checkout's software adapter, which a wheel must not look at.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS ${sources} ${checkout}/src/backend/webgpu/adapter.cpp)
target_include_directories(_core PRIVATE ${checkout}/src)
target_include_directories(_core SYSTEM PRIVATE ${environment}/include)
target_link_libraries(_core PRIVATE kiln_commands)
# Its C++ library is newer than most systems', and is kept from other modules.
target_link_options(_core PRIVATE -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL)

install(TARGETS _core LIBRARY DESTINATION kiln_onnx)
# In place of the compiler's, which leads into the environment.
install(CODE [[file(RPATH_SET FILE "${CMAKE_INSTALL_PREFIX}/kiln_onnx/$<TARGET_FILE_NAME:_core>" NEW_RPATH "$ORIGIN/lib")]])

# Adds a package's licence, and any libraries of it. They come from conda's cache, where they lack this checkout's path.
function(bundle package)
  file(GLOB record ${environment}/conda-meta/${package}-[0-9]*.json)
  file(READ ${record} record)
  string(JSON folder GET "${record}" extracted_package_dir)
  install(DIRECTORY ${folder}/info/licenses/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/${package})
  foreach(library ${ARGN})
    file(REAL_PATH ${folder}/lib/${library} file)
    install(FILES ${file} DESTINATION kiln_onnx/lib RENAME ${library})
  endforeach()
endfunction()
bundle(wgpu-native libwgpu_native.so)
# wgpu-native opens it at run time, and looks beside itself first.
bundle(libvulkan-loader libvulkan.so.1)
bundle(libexif libexif.so.12)
bundle(libjpeg-turbo libjpeg.so.8)
bundle(libpng libpng16.so.16)
bundle(miniz libminiz.so.3)
bundle(cli11)
bundle(libhwy)
bundle(nlohmann_json)
