#pragma once

#include "compare.h"

// All use of the JSON library, which is slow to compile. What it writes is ASCII, and so safe in a terminal.
namespace kiln::cli {

/// From a case's data.json.
Tolerance parse_tolerance(const std::string& text);

/// Prints JSON text, indented.
void print_json(const std::string& text);

}  // namespace kiln::cli
