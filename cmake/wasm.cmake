# The core as one standalone WebAssembly module: web/dist/kiln.wasm.
set(KILN_WASM_OPT -Os --merge-similar-functions CACHE STRING "How wasm-opt optimises the module; -O0 is quickest to build")

set(features -msimd128 -fwasm-exceptions)
target_compile_options(kiln PUBLIC ${features})

# Most code runs once a compilation, or only for some models, and is built for size. The exceptions are what each run
# passes through, what the reference evaluator and the readers do for each element, and the compiler's busiest parts.
set(cold_sources ${core_sources})
foreach(warm
        "base/(dtype|task|text|waits)" "exec/(buffer_|executable|kv_cache|size_evaluator|submission|kernels/(code|kernel))"
        "runtime/(driver|run|status|tensor|transfer)" "onnx/trace/(segment|trace)\\." "onnx/read/(model_reader|wire)"
        "src/reference/" "ir/graph/graph" "ir/plan/kernel" "wgsl/(block|template_text|walk)"
        "compile/(compilation|layout/layout|memory/assign_buffers|fuse/(fuse_kernels|inline_maps|materialise))")
  list(FILTER cold_sources EXCLUDE REGEX ${warm})
endforeach()
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -Oz)

# Most of a compilation's time is in expressions, and in calls between their files.
file(GLOB hot_sources CONFIGURE_DEPENDS src/ir/expr/*.cpp)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS "-O2;-flto" SKIP_PRECOMPILE_HEADERS ON)

file(GLOB glue_sources CONFIGURE_DEPENDS web/wasm/*.cpp)
set_source_files_properties(web/wasm/checks.cpp web/wasm/generate.cpp web/wasm/load.cpp web/wasm/outline.cpp
                            web/wasm/tuning.cpp PROPERTIES COMPILE_OPTIONS -Oz)
add_executable(kiln_wasm ${glue_sources})
set_target_properties(kiln_wasm PROPERTIES OUTPUT_NAME kiln SUFFIX .wasm)
target_link_libraries(kiln_wasm PRIVATE kiln)
# Emscripten's own Binaryen is too old for a link above -O1, so a newer wasm-opt follows. The stack comes first in
# memory, where an overflow traps instead of overwriting data.
target_link_options(kiln_wasm PRIVATE ${features} -O1 --no-entry -sSTANDALONE_WASM -sALLOW_MEMORY_GROWTH
                    -sINITIAL_MEMORY=64MB -sSTACK_SIZE=8MB -Wl,--stack-first -sERROR_ON_UNDEFINED_SYMBOLS=1)

set(module ${CMAKE_CURRENT_SOURCE_DIR}/web/dist/kiln.wasm)
set(order_functions ${CMAKE_CURRENT_SOURCE_DIR}/web/order_functions.js)
set(wasm_opt node ${CMAKE_CURRENT_SOURCE_DIR}/node_modules/binaryen/bin/wasm-opt --strip-producers --enable-simd
    --enable-exception-handling --enable-bulk-memory --enable-bulk-memory-opt --enable-nontrapping-float-to-int
    --enable-sign-ext --enable-mutable-globals --enable-reference-types --enable-multivalue)
add_custom_command(
  OUTPUT ${module}
  DEPENDS kiln_wasm ${order_functions}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_CURRENT_SOURCE_DIR}/web/dist
  COMMAND ${wasm_opt} $<TARGET_FILE:kiln_wasm> -o optimised.wasm ${KILN_WASM_OPT} --strip-debug --reorder-functions
  COMMAND node ${order_functions} optimised.wasm named.wasm
  COMMAND ${wasm_opt} named.wasm -o ${module} --reorder-functions-by-name --strip-debug
  COMMENT "Optimising kiln.wasm")
add_custom_target(kiln_module ALL DEPENDS ${module})
