#include "backend/cpu/run/instruction_set.h"

#include <algorithm>
#include <array>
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

bool supports_vnni([[maybe_unused]] InstructionSet set) {
#if defined(__x86_64__)
  if (set == InstructionSet::Avx512) return __builtin_cpu_supports("avx512vnni");
  if (set == InstructionSet::Avx2) return __builtin_cpu_supports("avxvnni");
#endif
  return false;
}

struct Limit {
  std::string_view name;
  InstructionSet set;
  bool allows_vnni;
};

const Limit& limit() {
  static constexpr std::array<Limit, 5> kLimits{{{"", InstructionSet::Avx512, true},
                                                 {"avx512", InstructionSet::Avx512, false},
                                                 {"avx2-vnni", InstructionSet::Avx2, true},
                                                 {"avx2", InstructionSet::Avx2, false},
                                                 {"baseline", InstructionSet::Baseline, false}}};
  const char* variable = std::getenv("KILN_SIMD");
  const std::string_view name = variable != nullptr ? variable : "";
  const auto* found = std::ranges::find(kLimits, name, &Limit::name);
  require(found != kLimits.end(), R"(KILN_SIMD: expected "avx512", "avx2-vnni", "avx2" or "baseline", got ")", name,
          '"');
  return *found;
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet chosen = std::min(supported(), limit().set);
  return chosen;
}

bool has_vnni() {
  static const bool has = limit().allows_vnni && supports_vnni(instruction_set());
  return has;
}

}  // namespace kiln::cpu
