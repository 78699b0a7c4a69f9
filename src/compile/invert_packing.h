#pragma once

#include "compile/unit.h"

namespace kiln::compile {

/// For each large weight that a run reads only rearranged, and that has lost nothing by it: how to get it back.
/// The Loads name tensors.
std::vector<plan::Inverse> invert_packing(Unit& unit, const Survey& survey);

}  // namespace kiln::compile
