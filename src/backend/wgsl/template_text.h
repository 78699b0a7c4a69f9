#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::wgsl {

using Fields = std::vector<std::pair<std::string_view, std::string>>;

/// Fills in a template. `${name}` stands for a field. Lines between `//#for i COUNT` and `//#end` repeat with `${i}`
/// counting from 0; those between `//#if VALUE`, `//#else` and `//#end` depend on whether the value is 0.
/// `//#loop i COUNT` is a WGSL loop, or a copy of its lines for each `const i` if the field `is_unrolled` is not 0.
/// Lines that start with `///` describe the template, and the build drops them.
std::string expand_template(std::string_view text, Fields fields);

/// Fills in each section of a template, and adds it as a field. One starts at the line `//#section NAME`; those that
/// the text lacks are empty.
void add_sections(std::string_view text, std::initializer_list<std::string_view> names, Fields& fields);

/// Statements that give each of `count` numbered variables the value of the one that is `places` after it.
std::string moves_forward(std::string_view prefix, int count, int places, std::string_view suffix = "");

}  // namespace kiln::wgsl
