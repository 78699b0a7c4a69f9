#include "backend/cpu/run/instruction_set.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace kiln::cpu {
namespace {

InstructionSet supported() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return InstructionSet::Baseline;
  const bool has_avx512 =
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return has_avx512 ? InstructionSet::Avx512 : InstructionSet::Avx2;
#else
  return InstructionSet::Baseline;
#endif
}

InstructionSet allowed() {
  const char* variable = std::getenv("KILN_SIMD");
  const std::string_view name = variable != nullptr ? variable : "";
  if (name.empty()) return InstructionSet::Avx512;
  require(name == "avx2" || name == "baseline", "KILN_SIMD: expected \"avx2\" or \"baseline\", got \"", name, '"');
  return name == "avx2" ? InstructionSet::Avx2 : InstructionSet::Baseline;
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet chosen = std::min(supported(), allowed());
  return chosen;
}

}  // namespace kiln::cpu
