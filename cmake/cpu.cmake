# The CPU back end's interpreter: natively a part of the library, and for browsers modules of its own.
file(GLOB interpreter_sources CONFIGURE_DEPENDS src/backend/cpu/run/*.cpp)
# Products and sums round as they are written, and type punning is how registers work.
set(interpreter_options -O2 -ffp-contract=off -fno-math-errno -fno-strict-aliasing)
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h HINTS ${CMAKE_CURRENT_SOURCE_DIR}/.env/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
# Highway's headers alone, without the other libraries' that lie beside them.
set(highway_folder ${CMAKE_CURRENT_BINARY_DIR}/highway)
file(COPY ${HIGHWAY_INCLUDE_DIR}/hwy DESTINATION ${highway_folder})

if(NOT EMSCRIPTEN)
  # On x86 there are copies for SSE2, AVX2 and AVX-512. Elsewhere there is one, for what the compiler may assume.
  set(highway_targets HWY_COMPILE_ONLY_STATIC)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(highway_targets "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)")
  endif()
  set_source_files_properties(${interpreter_sources} PROPERTIES COMPILE_OPTIONS "${interpreter_options}"
                              COMPILE_DEFINITIONS "${highway_targets};NDEBUG" INCLUDE_DIRECTORIES ${highway_folder}
                              SKIP_PRECOMPILE_HEADERS ON)
  target_sources(kiln PRIVATE ${interpreter_sources})

  # The tests of threads under ThreadSanitizer. Only the code behind what threads share is built again. The rest, such as
  # the importer and the compiler, works on one session's own data, and comes from the library.
  if(TARGET GTest::gtest_main)
    file(GLOB shared_sources CONFIGURE_DEPENDS src/api/*.cpp src/api/native/*.cpp src/backend/cpu/native/*.cpp
         src/backend/webgpu/*.cpp src/exec/*.cpp src/runtime/*.cpp src/runtime/plans/*.cpp)
    list(FILTER shared_sources EXCLUDE REGEX "(json|files|signature|warm_up|adapter).cpp")
    add_executable(kiln_tsan EXCLUDE_FROM_ALL tests/api/threads_test.cpp tests/backend/cpu/threads_test.cpp
                   src/base/waits.cpp src/ir/expr/intern.cpp src/ir/expr/rewrite.cpp src/onnx/trace/index_check.cpp
                   ${shared_sources} ${interpreter_sources})
    set_target_properties(kiln_tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    target_include_directories(kiln_tsan PRIVATE $<TARGET_PROPERTY:kiln,INCLUDE_DIRECTORIES> tests)
    target_include_directories(kiln_tsan SYSTEM PRIVATE node_modules/protozero/include ${WGPU_INCLUDE_DIR})
    target_precompile_headers(kiln_tsan PRIVATE ${common_headers})
    target_compile_definitions(kiln_tsan PRIVATE HWY_COMPILE_ONLY_STATIC)
    target_compile_options(kiln_tsan PRIVATE -O0 -gline-tables-only -fsanitize=thread)
    target_link_options(kiln_tsan PRIVATE -fsanitize=thread)
    target_link_libraries(kiln_tsan PRIVATE kiln GTest::gtest_main)
  endif()
  return()
endif()

# web/dist/kiln-cpu.wasm, and kiln-cpu-fma.wasm for browsers that have relaxed SIMD.
set(cpu_features -msimd128 -matomics -mbulk-memory -fno-exceptions)
set(vector_sources ${interpreter_sources})
list(FILTER vector_sources INCLUDE REGEX "/vector_[a-z]+.cpp")
list(REMOVE_ITEM interpreter_sources ${vector_sources})
add_library(kiln_cpu_common OBJECT ${interpreter_sources} src/backend/cpu/program.cpp src/base/dtype.cpp web/wasm/cpu/exports.cpp)
target_include_directories(kiln_cpu_common PUBLIC include src)
target_include_directories(kiln_cpu_common SYSTEM PUBLIC ${highway_folder})
target_compile_options(kiln_cpu_common PUBLIC ${cpu_features} ${interpreter_options})
target_compile_definitions(kiln_cpu_common PUBLIC HWY_COMPILE_ONLY_STATIC NDEBUG)
# Workers neither allocate nor use any other state of the C library, so its version without threads serves.
target_link_options(kiln_cpu_common PUBLIC ${cpu_features} -O1 --no-entry -sSTANDALONE_WASM -sALLOW_MEMORY_GROWTH
                    -sINITIAL_MEMORY=16MB -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=256KB -sABORTING_MALLOC=0
                    -Wl,--import-memory,--shared-memory,--no-check-features)

foreach(name kiln-cpu kiln-cpu-fma)
  add_executable(${name} ${vector_sources})
  set_target_properties(${name} PROPERTIES SUFFIX .wasm)
  target_link_libraries(${name} PRIVATE kiln_cpu_common)
  set(module ${CMAKE_CURRENT_SOURCE_DIR}/web/dist/${name}.wasm)
  add_custom_command(
    OUTPUT ${module}
    DEPENDS ${name}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_CURRENT_SOURCE_DIR}/web/dist
    COMMAND node ${CMAKE_CURRENT_SOURCE_DIR}/node_modules/binaryen/bin/wasm-opt $<TARGET_FILE:${name}> -o ${module} -O1
            --strip-debug --strip-producers --enable-simd --enable-relaxed-simd --enable-threads --enable-bulk-memory
            --enable-bulk-memory-opt --enable-nontrapping-float-to-int --enable-sign-ext --enable-mutable-globals
            --enable-reference-types --enable-multivalue
    COMMENT "Optimising ${name}.wasm")
  add_custom_target(${name}-module ALL DEPENDS ${module})
endforeach()
target_compile_options(kiln-cpu-fma PRIVATE -mrelaxed-simd)
