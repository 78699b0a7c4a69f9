#pragma once

#include "compile/compilation.h"

// Each of these sets the ThreadMapping of one kind of kernel.
namespace kiln::compile {

void map_elementwise(const DeviceProfile& profile, const plan::Plan& plan, plan::Kernel& kernel);
/// Returns over how many workgroups each row would best be split.
int map_rows(const Compilation& compilation, plan::Kernel& kernel);
void map_scan(const Compilation& compilation, plan::Kernel& kernel);
/// For a Suppress too.
void map_sort(const Compilation& compilation, plan::Kernel& kernel);

/// The points of these Vars for the first run's sizes, where the last moves `width` at a time.
double vectors_in(const Compilation& compilation, std::span<const Expr> vars, int width);

}  // namespace kiln::compile
