#pragma once

#include <string>
#include <string_view>

#include "kiln/kiln.h"

namespace kiln::cli {

/// Like printf, into a string.
[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);

/// Writes control characters and malformed UTF-8 as \xNN, so that a name from a model cannot steer the terminal.
std::string escaped(std::string_view text);

using Lines = std::vector<std::string>;
inline void append(Lines& lines, const Lines& more) { lines.insert(lines.end(), more.begin(), more.end()); }

/// Prints one line, escaped.
void print(std::string_view line);
void print(const Lines& lines);
/// Prints each line of a text whose line breaks are all Kiln's own.
void print_lines(std::string_view text);
/// On one line, escaped.
void print_error(std::string_view message);

/// As "float32[1,3]".
std::string type_text(const Tensor& tensor);
/// As "[1,3]".
std::string list_text(const std::vector<std::int64_t>& numbers);
std::string joined(const std::vector<std::string>& parts);
/// As "a, b, c and 2 more".
std::string first_few(std::vector<std::string> parts);

/// The line that says what runs the model.
std::string backend_line(const Report& report);
/// As "1.5 MB".
std::string size_text(std::int64_t bytes);
std::string memory_line(const Report::Memory& memory);

}  // namespace kiln::cli
