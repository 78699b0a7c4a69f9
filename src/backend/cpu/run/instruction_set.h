#pragma once

// Picks among the copies that Highway has compiled of a function. Its own way would need its library at run time.
namespace kiln::cpu {

enum class InstructionSet : int { Baseline, Avx2, Avx512 };

/// The best that the machine has. The environment variable KILN_SIMD may ask for less.
InstructionSet instruction_set();
/// Whether dot products of bytes go with that set.
bool has_vnni();

template <class Function>
Function* best_of(Function* baseline, Function* avx2, Function* avx512) {
  const InstructionSet set = instruction_set();
  if (set >= InstructionSet::Avx512 && avx512 != nullptr) return avx512;
  return set >= InstructionSet::Avx2 && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace kiln::cpu

#if defined(__x86_64__)
#define KILN_BEST(name) \
  best_of<decltype(name)>(&HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name))
#else
#define KILN_BEST(name) HWY_STATIC_DISPATCH(name)
#endif
