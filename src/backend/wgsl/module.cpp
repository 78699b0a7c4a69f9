#include "backend/wgsl/module.h"

#include <algorithm>
#include <cmath>

#include "backend/wgsl/operations.h"
#include "backend/wgsl/template_text.h"
#include "base/text.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kMatrices =
#include "wgsl/matrices.inc"
    ;

std::string head_of_main(int threads, std::string_view parameters, std::string_view first_line) {
  return cat("@compute @workgroup_size(", threads, ")\nfn main(@builtin(workgroup_id) group_id: vec3u, ", parameters,
             ") {\n", first_line, "  let group = sizes[0].x + i32(group_id.x + group_id.y * ", backend::kGridWidth,
             ");\n  let thread = i32(thread_id);\n");
}

}  // namespace

std::string Module::known(const Expr& value) {
  if (!value.is_constant()) return uniform(value);
  const bool is_size = value.type() == Type::Index && !value->range.within(-largest_literal_, largest_literal_);
  if (hides_numbers_ && (value.type() == Type::F32 || value.type() == Type::I32) && !value.is(0)) return uniform(value);
  // WGSL rejects a constant expression that is infinite or NaN.
  return is_size || (is_real(value.type()) && !std::isfinite(value->value.real)) ? uniform(value) : literal(value);
}

std::string Module::word(const Expr& value) {
  uniforms_.push_back(value);
  const size_t position = uniforms_.size() - 1;
  return cat("sizes[", position / 4, "].", "xyzw"[position % 4]);
}

std::string Module::uniform(const Expr& value) {
  switch (value.type()) {
    case Type::Index: return word(clamp(value, INT32_MIN, INT32_MAX));
    case Type::I32: return word(value);
    case Type::Bool: return cat('(', word(value), " != 0)");
    case Type::I64:
    case Type::U64: {
      const std::string low = word(value);
      return cat("bitcast<vec2u>(vec2i(", low, ", ", word(value >> 32), "))");
    }
    default: return cat("bitcast<", type_name(value.type()), ">(", word(value), ')');
  }
}

BufferAccess& Module::buffer(int id) {
  const auto position = std::find(buffer_ids_.begin(), buffer_ids_.end(), id) - buffer_ids_.begin();
  if (position < buffers_.size()) return buffers_[position];
  buffer_ids_.push_back(id);
  return buffers_.emplace_back(static_cast<int>(position) + 1, plan_.buffers[id].dtype);
}

void Module::enable_halves() {
  preamble_ += "enable f16;\n";
  for (const char* name : {"pair", "transpose_halves", "folded_pairs"}) library_.define(name);
}

std::string Module::entry(int threads) {
  return head_of_main(threads, "@builtin(local_invocation_index) thread_id: u32", "");
}

std::string Module::entry(int threads, bool uses_subgroups) {
  if (!uses_subgroups) return entry(threads) + "  const subgroup_size = 1u;\n";
  preamble_ += "enable subgroups;\n";
  return head_of_main(threads,
                      "@builtin(subgroup_id) subgroup: u32, @builtin(subgroup_invocation_id) in_subgroup: u32, "
                      "@builtin(subgroup_size) subgroup_size: u32",
                      "  let thread_id = subgroup * subgroup_size + in_subgroup;\n");
}

std::string Module::entry(int threads, const Matrices& matrices) {
  preamble_ = expand_template(kMatrices, {{"side", cat(matrices.side)}});
  return head_of_main(threads, "@builtin(subgroup_id) subgroup: u32, @builtin(subgroup_invocation_id) lane: u32",
                      cat("  let thread_id = subgroup * ", matrices.subgroup_size, " + lane;\n"));
}

CompiledKernel Module::finish(const std::string& code, const Expr& workgroups) {
  CompiledKernel shader{.uniforms = std::move(uniforms_), .workgroups = workgroups};
  shader.code = cat(preamble_, "@group(0) @binding(0) var<uniform> sizes: array<vec4i, ",
                    (shader.uniforms.size() + 3) / 4, ">;\n\n");
  for (size_t position = 0; position < buffers_.size(); ++position) {
    shader.code += buffers_[position].declarations(library_);
    shader.bindings.push_back({buffer_ids_[position], buffers_[position].is_written()});
  }
  shader.code += library_.definitions() + code;
  return shader;
}

}  // namespace kiln::wgsl
