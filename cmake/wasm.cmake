# The core as one standalone WebAssembly module: web/dist/kiln.wasm.
set(KILN_WASM_OPT -O2 CACHE STRING "How wasm-opt optimises the module; -O0 is quickest to build")

set(features -msimd128 -fwasm-exceptions)
target_compile_options(kiln PUBLIC ${features})

# What runs once a compilation, once for each weight or once in all is much of the code, so it is built for size.
file(GLOB_RECURSE cold_sources CONFIGURE_DEPENDS src/checks/*.cpp src/onnx/ops/*.cpp src/tensor/*.cpp src/tune/*.cpp
     src/generate/*.cpp src/runtime/decoder/*.cpp)
list(APPEND cold_sources src/api/load.cpp src/compile/rewrite/factor_scales.cpp src/compile/layout/invert_packing.cpp
     src/compile/layout/share_tables.cpp src/exec/weight_store.cpp src/runtime/compile_segment.cpp
     src/exec/confirm_buffers.cpp src/runtime/plans/variants.cpp
     src/runtime/load.cpp src/runtime/restore.cpp src/runtime/warm_up.cpp src/runtime/weights.cpp)
# So is what only some models or calls need.
list(APPEND cold_sources src/api/drivers.cpp src/api/report.cpp src/api/report_json.cpp
     src/onnx/lower/channels_last.cpp src/onnx/lower/control_flow.cpp src/onnx/lower/flex_attention.cpp
     src/onnx/lower/image_edges.cpp src/onnx/lower/loop_steps.cpp src/onnx/lower/program.cpp
     src/onnx/lower/recognise_atan2.cpp src/onnx/lower/tabulate_trees.cpp src/onnx/lower/zip_maps.cpp
     src/onnx/read/flat_buffer.cpp src/onnx/read/ort_format.cpp src/onnx/read/vocabulary.cpp
     src/onnx/trace/likely_causes.cpp src/onnx/trace/output_shapes.cpp src/runtime/session.cpp src/runtime/strings.cpp)
file(GLOB cpu_lowering CONFIGURE_DEPENDS src/backend/cpu/lower/*.cpp)
list(APPEND cold_sources ${cpu_lowering} src/api/guard.cpp
     src/compile/fuse/fuse_loops.cpp src/compile/layout/split_long_reductions.cpp
     src/compile/memory/kernel_slices.cpp src/compile/memory/pages.cpp src/compile/memory/split_buffers.cpp
     src/compile/rewrite/byte_products.cpp src/compile/rewrite/expand_sorts.cpp src/compile/rewrite/winograd.cpp
     src/ir/graph/repeat.cpp src/ir/plan/describe.cpp src/onnx/lower/batch_read_backs.cpp src/onnx/read/outline.cpp
     src/onnx/trace/index_check.cpp src/onnx/trace/trace_loop.cpp src/onnx/trace/tracer.cpp
     src/runtime/recurrent_state.cpp src/runtime/plans/plan_cache.cpp src/onnx/trace/input_guard.cpp
     src/compile/fuse/fuse_statistics.cpp src/compile/rewrite/fold_constants.cpp src/onnx/trace/entry.cpp
     src/onnx/lower/code.cpp)
# So is what takes little of a compilation's time itself, and leaves the rest to expressions and text.
file(GLOB generators CONFIGURE_DEPENDS src/backend/wgsl/kernels/*.cpp src/compile/schedule/*.cpp src/device/*.cpp)
list(APPEND cold_sources ${generators} src/backend/wgsl/buffer_access.cpp src/backend/wgsl/lanes.cpp
     src/backend/wgsl/library.cpp src/compile/fuse/start_group.cpp src/compile/layout/pack_weights.cpp
     src/compile/rewrite/fast_convolutions.cpp src/compile/rewrite/recognise_attention.cpp src/exec/loader.cpp
     src/compile/layout/packing.cpp src/compile/layout/choose_layouts.cpp src/compile/memory/place_parts.cpp
     src/compile/rewrite/fold_scales.cpp src/compile/rewrite/sensitivity.cpp src/compile/rewrite/split_reduce_axes.cpp
     src/compile/rewrite/narrow_rows.cpp src/compile/rewrite/split_moments.cpp src/compile/rewrite/unroll_reductions.cpp
     src/backend/wgsl/module.cpp src/backend/wgsl/operations.cpp)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -Oz)

# Most of a compilation's time is in expressions, and in calls between their files.
file(GLOB hot_sources CONFIGURE_DEPENDS src/ir/expr/*.cpp)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS "-O2;-flto" SKIP_PRECOMPILE_HEADERS ON)

file(GLOB glue_sources CONFIGURE_DEPENDS web/wasm/*.cpp)
set_source_files_properties(web/wasm/checks.cpp web/wasm/generate.cpp web/wasm/load.cpp web/wasm/tuning.cpp PROPERTIES COMPILE_OPTIONS -Oz)
add_executable(kiln_wasm ${glue_sources})
set_target_properties(kiln_wasm PROPERTIES OUTPUT_NAME kiln SUFFIX .wasm)
target_link_libraries(kiln_wasm PRIVATE kiln)
# Emscripten's own Binaryen is too old for a link above -O1, so a newer wasm-opt follows. The stack comes first in
# memory, where an overflow traps instead of overwriting data.
target_link_options(kiln_wasm PRIVATE ${features} -O1 --no-entry -sSTANDALONE_WASM -sALLOW_MEMORY_GROWTH
                    -sINITIAL_MEMORY=64MB -sSTACK_SIZE=8MB -Wl,--stack-first -sERROR_ON_UNDEFINED_SYMBOLS=1)

set(module ${CMAKE_CURRENT_SOURCE_DIR}/web/dist/kiln.wasm)
add_custom_command(
  OUTPUT ${module}
  DEPENDS kiln_wasm
  COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_CURRENT_SOURCE_DIR}/web/dist
  COMMAND node ${CMAKE_CURRENT_SOURCE_DIR}/node_modules/binaryen/bin/wasm-opt $<TARGET_FILE:kiln_wasm> -o ${module}
          ${KILN_WASM_OPT} --strip-debug --strip-producers --enable-simd --enable-exception-handling
          --enable-bulk-memory --enable-bulk-memory-opt --enable-nontrapping-float-to-int --enable-sign-ext
          --enable-mutable-globals --enable-reference-types --enable-multivalue
  COMMENT "Optimising kiln.wasm")
add_custom_target(kiln_module ALL DEPENDS ${module})
