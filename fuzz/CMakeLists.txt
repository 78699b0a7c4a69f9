# libFuzzer targets under ASan and UBSan. Only the code that reads files is built again; the rest comes from the library.
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)

function(add_fuzzer name)
  add_executable(fuzz_${name} ${name}.cpp ${ARGN})
  target_include_directories(fuzz_${name} PRIVATE ../src)
  target_compile_options(fuzz_${name} PRIVATE -O1 -gline-tables-only ${sanitizers})
  target_link_options(fuzz_${name} PRIVATE ${sanitizers})
  target_link_libraries(fuzz_${name} PRIVATE kiln)
  set_target_properties(fuzz_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

file(GLOB_RECURSE importer_sources CONFIGURE_DEPENDS ../src/base/*.cpp ../src/onnx/*.cpp ../src/ir/graph/*.cpp
     ../src/tensor/*.cpp)
add_fuzzer(model ${importer_sources})
target_precompile_headers(fuzz_model PRIVATE ${common_headers})
add_fuzzer(npy ../cli/formats/npy.cpp ../cli/terminal.cpp ../src/runtime/tensor.cpp)
