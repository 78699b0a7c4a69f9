#pragma once

#include <limits>

#include "compare.h"
#include "kiln/generate.h"

// All use of the JSON library, which is slow to compile. What it writes is ASCII, and so safe in a terminal.
namespace kiln::cli {

/// From a case's data.json.
struct Expectations {
  Tolerance tolerance;
  int max_compilations = std::numeric_limits<int>::max();
};
Expectations parse_expectations(const std::string& text);

/// Prints JSON text, indented.
void print_json(const std::string& text);
void print_json(const std::vector<Token>& tokens, bool has_logprobs);

}  // namespace kiln::cli
