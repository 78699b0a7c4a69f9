#pragma once

#include <limits>

#include "compare.h"
#include "kiln/generate.h"
#include "terminal.h"

// All use of the JSON library, which is slow to compile. What it writes is ASCII, and so safe in a terminal.
namespace kiln::cli {

/// From a case's data.json.
struct Expectations {
  Tolerance tolerance;
  int max_compilations = std::numeric_limits<int>::max();
};
Expectations parse_expectations(const std::string& text);

/// To one of the questions of `kiln check`.
struct Answer {
  enum class Verdict : std::uint8_t { Ok, Warning, Failed };
  std::string question;
  Verdict verdict = Verdict::Ok;
  std::string summary;
  Lines details;
};
inline const char* name_of(Answer::Verdict verdict) {
  return verdict == Answer::Verdict::Ok ? "ok" : verdict == Answer::Verdict::Warning ? "warning" : "FAILED";
}

/// Prints JSON text, indented.
void print_json(const std::string& text);
void print_json(const std::vector<Token>& tokens, bool has_logprobs);
void print_json(const std::vector<Answer>& answers, bool passed);

}  // namespace kiln::cli
