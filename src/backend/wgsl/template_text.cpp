#include "backend/wgsl/template_text.h"

#include <algorithm>
#include <cstdlib>
#include <span>

#include "base/error.h"

namespace kiln::wgsl {
namespace {

using Lines = std::span<const std::string_view>;

std::string_view trimmed(std::string_view line) {
  return line.substr(std::min(line.find_first_not_of(' '), line.size()));
}

void append_filled(std::string& text, std::string_view line, const Fields& fields) {
  for (size_t start = line.find("${"); start != std::string_view::npos; start = line.find("${")) {
    const size_t end = line.find('}', start);
    const std::string_view name = line.substr(start + 2, end - start - 2);
    const auto field = std::find_if(fields.rbegin(), fields.rend(), [&](const auto& f) { return f.first == name; });
    if (field == fields.rend()) bug("a template has the unknown field ", name);
    text.append(line.substr(0, start)).append(field->second);
    line.remove_prefix(end + 1);
  }
  text.append(line);
}

std::string filled(std::string_view line, const Fields& fields) {
  std::string text;
  append_filled(text, line, fields);
  return text;
}

// The position of the //#else or //#end that closes the lines before it.
size_t closing_line(Lines lines) {
  int depth = 0;
  for (size_t at = 0; at < lines.size(); ++at) {
    const std::string_view line = trimmed(lines[at]);
    if (depth == 0 && (line == "//#end" || line == "//#else")) return at;
    if (line.starts_with("//#") && line != "//#else") depth += line == "//#end" ? -1 : 1;
  }
  bug("a template lacks an //#end");
}

void expand(Lines lines, Fields& fields, std::string& text);

void expand_loop(std::string_view indent, std::string_view name, long count, Lines body, Fields& fields,
                 std::string& text) {
  const bool is_unrolled = filled("${is_unrolled}", fields) != "0";
  for (long turn = 0; turn < (is_unrolled ? count : 1); ++turn) {
    text += is_unrolled ? cat(indent, "{ const ", name, " = ", turn, ";\n")
                        : cat(indent, "for (var ", name, " = 0; ", name, " < ", count, "; ", name, "++) {\n");
    expand(body, fields, text);
    text.append(indent).append("}\n");
  }
}

void expand(Lines lines, Fields& fields, std::string& text) {
  while (!lines.empty()) {
    const std::string_view whole = lines[0];
    const std::string_view line = trimmed(whole);
    lines = lines.subspan(1);
    if (!line.starts_with("//#")) {
      append_filled(text, whole, fields);
      text += '\n';
      continue;
    }
    const long value = std::strtol(filled(line.substr(line.rfind(' ')), fields).c_str(), nullptr, 10);
    const Lines body = lines.first(closing_line(lines));
    const bool has_else = trimmed(lines[body.size()]) == "//#else";
    lines = lines.subspan(body.size() + 1);
    const size_t name_start = line.find(' ') + 1;
    const std::string_view name = line.substr(name_start, line.rfind(' ') - name_start);
    if (line.starts_with("//#loop")) {
      expand_loop(whole.substr(0, whole.size() - line.size()), name, value, body, fields, text);
    } else if (line.starts_with("//#for")) {
      fields.emplace_back(name, "");
      for (long turn = 0; turn < value; ++turn) {
        fields.back().second = cat(turn);
        expand(body, fields, text);
      }
      fields.pop_back();
    } else if (value != 0) {
      expand(body, fields, text);
    }
    if (!has_else) continue;
    const Lines otherwise = lines.first(closing_line(lines));
    if (value == 0) expand(otherwise, fields, text);
    lines = lines.subspan(otherwise.size() + 1);
  }
}

}  // namespace

std::string expand_template(std::string_view text, Fields fields) {
  std::vector<std::string_view> lines;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    lines.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  std::string result;
  expand(lines, fields, result);
  return result;
}

void add_sections(std::string_view text, std::initializer_list<std::string_view> names, Fields& fields) {
  for (const std::string_view name : names) {
    const std::string head = cat("//#section ", name, '\n');
    const size_t start = text.find(head);
    const std::string_view rest = start == std::string_view::npos ? "" : text.substr(start + head.size());
    fields.emplace_back(name, expand_template(rest.substr(0, rest.find("//#section")), fields));
  }
}

std::string moves_forward(std::string_view prefix, int count, int places, std::string_view suffix) {
  std::string text;
  for (int i = places; i < count; ++i) text += cat(prefix, i - places, suffix, " = ", prefix, i, suffix, "; ");
  return text;
}

}  // namespace kiln::wgsl
