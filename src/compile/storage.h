#pragma once

#include "compile/unit.h"

namespace kiln::compile {

/// For each tensor, whether storing it costs less than computing it again wherever it is read. True for all but Maps.
std::vector<bool> choose_stored(Unit& unit, const Survey& survey);

}  // namespace kiln::compile
