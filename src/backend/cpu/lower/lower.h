#pragma once

#include "backend/code.h"

namespace kiln::cpu {

/// Its code is an encoded Program.
extern const backend::CodeGenerator kGenerator;

}  // namespace kiln::cpu
