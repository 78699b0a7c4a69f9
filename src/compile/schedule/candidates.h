#pragma once

#include "compile/compilation.h"
#include "ir/plan/tunable.h"

// The ways in which a kernel could be scheduled. All read the same buffers in the same layout.
namespace kiln::compile {

/// Of a kernel that has none yet.
struct Schedule {
  Tile tile;
  plan::ThreadMapping mapping;
  int splits = 1;

  bool operator==(const Schedule&) const = default;
};

/// Whether it has candidates: products, attention, reductions and Winograd's transforms do.
bool is_tunable(const plan::Kernel& kernel);

/// The rules that a kernel may be scheduled by: first the target's own profile, then each other that suits the same
/// kernels, and then the own with more and with fewer cores.
std::vector<std::string_view> candidate_names(const Target& target);

/// The winner that the target has for a size class, if that names one of those rules.
std::optional<Winner> find_winner(const Target& target, const std::string& size_class);
/// For later compilations with the same device and profile.
void keep_winner(const Target& target, const std::string& size_class, const Winner& winner);

/// What one of those rules chooses for a tunable kernel. Any other name stands for the first.
Schedule choose_schedule(Compilation& compilation, const plan::Kernel& kernel, std::string_view name);

/// Appends the kernel to `kernels`, and after it, if it is split, the one that joins the parts. `plan` gets their
/// buffers.
void apply_schedule(const Compilation& compilation, plan::Plan& plan, plan::Kernel kernel, const Schedule& schedule,
                    std::vector<plan::Kernel>& kernels);

/// Equal for tunable kernels that are likely to be fastest by the same rule, as "gemm 1x1024x256x512 axes 1 float32".
std::string size_class_of(const Compilation& compilation, const plan::Kernel& kernel);

}  // namespace kiln::compile
