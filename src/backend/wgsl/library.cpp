#include "backend/wgsl/library.h"

#include <map>

#include "base/error.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kMath =
#include "wgsl/math.inc"
    ;
constexpr std::string_view kIntegers =
#include "wgsl/integers.inc"
    ;

std::string_view between(std::string_view text, std::string_view before, std::string_view after) {
  text.remove_prefix(text.find(before) + before.size());
  return text.substr(0, text.find(after));
}

// Each function starts with `fn` and ends with `}`, both at the start of a line.
const std::map<std::string_view, std::string_view>& functions() {
  static const auto by_name = [] {
    std::map<std::string_view, std::string_view> found;
    for (std::string_view text : {kMath, kIntegers}) {
      for (size_t start = text.find("\nfn "); start != std::string_view::npos; start = text.find("\nfn ")) {
        text.remove_prefix(start + 1);
        found[between(text, "fn ", "(")] = text.substr(0, text.find("\n}") + 2);
      }
    }
    return found;
  }();
  return by_name;
}

std::string_view function_text(std::string_view name) {
  const auto found = functions().find(name);
  if (found == functions().end()) bug("no shader function is called ", name);
  return found->second;
}

}  // namespace

std::string type_name(Type type, int width) {
  if (is_wide(type)) return "vec2u";
  if (type == Type::Bool) return width == 1 ? "bool" : cat("vec", width, "<bool>");
  if (type == Type::F64) fail("expected no float64 on the GPU, got float64 arithmetic");
  const char letter = is_real(type) ? 'f' : type == Type::U32 ? 'u' : 'i';
  return width == 1 ? cat(letter, 32) : cat("vec", width, letter);
}

std::string Library::call(std::string_view name, std::span<const std::string> args, int width) {
  const std::string callee = width == 1 ? cat(name) : cat(name, "_x", width);
  if (width == 1 || functions().contains(callee)) {
    define(callee);
  } else {
    define(name);
    define_wrapper(name, width);
  }
  return cat(callee, '(', join(args, ", "), ')');
}

void Library::define(std::string_view name) {
  if (!defined_.emplace(name).second) return;
  const std::string_view text = function_text(name);
  for (size_t open = text.find('('); open != std::string_view::npos; open = text.find('(', open + 1)) {
    const size_t start = text.find_last_not_of("abcdefghijklmnopqrstuvwxyz0123456789_", open - 1) + 1;
    if (const std::string_view callee = text.substr(start, open - start); functions().contains(callee)) define(callee);
  }
  definitions_ += cat(text, "\n\n");
}

void Library::define_wrapper(std::string_view name, int width) {
  const std::string wrapper = cat(name, "_x", width);
  if (!defined_.insert(wrapper).second) return;
  const std::string_view text = function_text(name);
  const std::string_view parameters = between(text, "(", ")");
  const bool is_binary = parameters.find(',') != std::string_view::npos;
  const std::string operand = cat("vec", width, '<', between(parameters, ": ", ","), '>');
  const std::string result = cat("vec", width, '<', between(text, "-> ", " "), '>');
  std::vector<std::string> lanes;
  for (const char lane : std::string_view("xyzw").substr(0, width)) {
    lanes.push_back(cat(name, "(a.", lane, is_binary ? cat(", b.", lane) : "", ')'));
  }
  definitions_ += cat("fn ", wrapper, "(a: ", operand, is_binary ? ", b: " + operand : "", ") -> ", result,
                      " {\n  return ", result, '(', join(lanes, ", "), ");\n}\n\n");
}

}  // namespace kiln::wgsl
