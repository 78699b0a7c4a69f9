#pragma once

#include "compile/memory/pages.h"

namespace kiln::compile {

/// The places that a kernel reads or writes in buffers that are split.
Exprs places_of(const Pages& pages, const plan::Kernel& kernel);

/// Copies of a kernel that each cover a range of one of `vars`, which are its axes or the reduce axes of its only loop,
/// so that each reaches fewer pages. Empty where no such cut helps.
std::vector<plan::Kernel> cut_into_slices(const Compilation& compilation, const Pages& pages,
                                          const plan::Kernel& kernel, const Exprs& vars);

}  // namespace kiln::compile
