// Preloaded into the tests, this halves the time that lavapipe takes to compile a shader. Mesa optimises either both
// the IR and the machine code or, with GALLIVM_PERF=nopt, neither. But selecting instructions is most of the work, so
// it is quickest to shrink the IR alone. No variable asks for that, so two of Mesa's calls to LLVM come here instead.
#include <dlfcn.h>
#include <string.h>

namespace {

/// As the library that holds `caller` would have found it. Each Mesa on the machine has its own LLVM.
template <typename Function>
Function* find_in_llvm(void* caller, const char* name) {
  Dl_info library;
  dladdr(caller, &library);
  return reinterpret_cast<Function*>(dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name));
}

}  // namespace

/// LLVM's own does nothing, and Mesa calls it once at its start.
extern "C" void LLVMLinkInMCJIT() {
  // The fast selector gives up on most vector instructions.
  const char* const arguments[] = {"lavapipe", "-combiner-disabled", "-fast-isel=false"};
  using Parse = void(int count, const char* const* arguments, const char* overview);
  find_in_llvm<Parse>(__builtin_return_address(0), "LLVMParseCommandLineOptions")(3, arguments, "");
}

extern "C" void* LLVMRunPasses(void* module, const char* passes, void* machine, void* options) {
  // What nopt leaves of Mesa's passes becomes the most useful of them.
  if (strcmp(passes, "mem2reg") == 0) passes = "sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>";
  const auto run = find_in_llvm<decltype(LLVMRunPasses)>(__builtin_return_address(0), "LLVMRunPasses");
  return run(module, passes, machine, options);
}
