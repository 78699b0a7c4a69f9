#include "backend/cpu/lower/operands.h"

#include <algorithm>

#include "device/tile.h"

namespace kiln::cpu {
namespace {

VarAllocator spare_vars(const Levels& levels) {
  VarAllocator spare;
  for (const Exprs* vars : {&levels.rows, &levels.columns, &levels.outers, &levels.steps}) spare.avoid(*vars);
  return spare;
}

bool uses_any(const Expr& value, std::span<const Expr> vars) {
  return std::ranges::any_of(vars, [&](const Expr& var) { return depends_on(value, var); });
}

// Adds an Index for each part of the condition, which is negative where that holds.
void collect_limits(const Expr& condition, Exprs& limits) {
  if (condition.op() == Op::And) {
    for (const Expr& part : condition->args) collect_limits(part, limits);
  } else if (condition.op() == Op::Less && condition.arg(0).type() == Type::Index) {
    limits.push_back(condition.arg(0) - condition.arg(1));
  } else {
    limits.push_back(select(condition, -1, 0));
  }
}

struct Panels {
  Expr start;
  Expr stride;
};

// `together` neighbouring steps of a column lie side by side, and then `levels.steps` are the taps.
std::optional<Panels> panels_of(const Expr& read, const Levels& levels, int together = 1) {
  constexpr int kPanel = kPanelColumns;
  Exprs steps = levels.steps;
  steps.insert(steps.end(), levels.rows.begin(), levels.rows.end());
  const auto varies = [&](const Expr& part) { return uses_any(part, steps) || uses_any(part, levels.columns); };
  if (levels.columns.empty() || std::ranges::any_of(loads_in(read.arg(0)), varies)) return std::nullopt;
  const Expr& column = levels.columns[0];
  const Expr panel = var(column->id, ceil_div(column.arg(0), kPanel));
  VarAllocator spare = spare_vars(levels);
  const Expr lane = spare(kPanel);
  const Expr member = spare(together);
  Exprs values(kMaxVars);
  values[column->id] = panel * kPanel + lane;
  if (together > 1) {
    if (steps.empty()) return std::nullopt;
    const int id = steps.back()->id;
    steps.back() = var(id, ceil_div(steps.back().arg(0), together));
    values[id] = steps.back() * together + member;
  }
  const Expr rest = substitute(read.arg(0), values) - member -
                    (flatten_index(steps, plan::extents_of(steps)) * kPanel + lane) * together;
  const Expr stride = stride_along(rest, {&panel, 1});
  if (!stride.defined() || stride->has_load || depends_on(rest, lane) || depends_on(rest, member) ||
      uses_any(rest, steps))
    return std::nullopt;
  return Panels{rest - panel * stride, stride};
}

struct Dequantisation {
  Expr zero = cast(Type::F32, 0);
  Expr scale = cast(Type::F32, 1);
};

// The zero and scale with which `value` is (codes - zero) * scale.
std::optional<Dequantisation> dequantisation(const Expr& value, const Expr& codes) {
  if (value == codes) return Dequantisation{};
  if (value.type() != Type::F32 && value.type() != Type::I32) return std::nullopt;
  const auto has_codes = [&](const Expr& part) { return std::ranges::count(loads_in(part), codes) > 0; };
  if (value.op() == Op::Cast && !is_real(value.arg(0).type())) return dequantisation(value.arg(0), codes);
  if (value.op() != Op::Add && value.op() != Op::Sub && value.op() != Op::Mul) return std::nullopt;
  const int side = value.op() != Op::Sub && has_codes(value.arg(1)) ? 1 : 0;
  const Expr other = cast(Type::F32, value.arg(1 - side));
  std::optional<Dequantisation> inner = has_codes(other) ? std::nullopt : dequantisation(value.arg(side), codes);
  if (!inner || !inner->scale.is(1)) return std::nullopt;
  if (value.op() == Op::Mul) return Dequantisation{inner->zero, other};
  const Expr zero = value.op() == Op::Sub ? other : -other;
  return Dequantisation{inner->zero.is(0) ? zero : inner->zero + zero};
}

// The load that looks the codes up in a table, or undefined.
Expr code_book_entry(const Expr& term, const Expr& codes) {
  if (codes->dtype != DType::Uint4) return {};
  const Exprs reads = loads_in(term);
  const auto entry = std::ranges::find(reads, cast(Type::Index, codes), [](const Expr& read) { return read.arg(0); });
  return entry != reads.end() && entry->type() == Type::F32 ? *entry : Expr();
}

// Fills in the groups of steps that share a zero and a scale, if there are such.
bool add_groups(Builder& builder, Levels levels, Dequantisation parts, Weights& weights) {
  Expr size = product(plan::extents_of(levels.rows));
  Exprs groups;
  if (uses_any(parts.zero, levels.rows) || uses_any(parts.scale, levels.rows)) {
    if (levels.rows.size() != 1) return false;
    const Expr step = levels.rows[0];
    size = 1;
    visit(Exprs{parts.zero, parts.scale}, [&](const Expr& part) {
      if (part.op() == Op::Div && part.arg(0) == step && part.arg(1).is_constant()) size = part.arg(1);
    });
    if (size.is(1)) return false;
    groups = {var(step->id, ceil_div(step.arg(0), size))};
    const Expr member = spare_vars(levels)(size);
    Exprs values(kMaxVars);
    values[step->id] = groups[0] * size + member;
    parts = {substitute(parts.zero, values), substitute(parts.scale, values)};
    if (depends_on(parts.zero, member) || depends_on(parts.scale, member)) return false;
  }
  levels.rows = groups;
  weights.group = builder.uniform(size);
  weights.zeros = builder.formula(levels, parts.zero, kTile);
  weights.scales = builder.formula(levels, parts.scale, kTile);
  return true;
}

void place_panels(Builder& builder, const Levels& levels, const Expr& read, const Panels& panels, Weights& weights) {
  weights.block = builder.formula({.outers = levels.outers}, panels.start, kScalar);
  weights.buffer = builder.binding(read->id);
  weights.panel_stride = builder.uniform(panels.stride);
}

// The load, if the codes are just that.
Expr read_of(const Quantised& term, DType dtype) {
  const Expr& read = term.codes.op() == Op::Cast ? term.codes.arg(0) : term.codes;
  return read.op() == Op::Load && read->dtype == dtype ? read : Expr();
}

std::optional<Operand> read_in_place(Builder& builder, const Levels& levels, const Expr& read, const Expr& condition) {
  if (product(plan::extents_of(levels.steps)).integer().value_or(INT64_MAX) > kTileElements) return std::nullopt;
  Exprs sums{read.arg(0) - flatten_index(levels.columns, plan::extents_of(levels.columns))};
  if (!condition.is(1)) collect_limits(condition, sums);
  if (sums.size() > 1 + Operand::kMostLimits) return std::nullopt;

  builder.open({.rows = levels.rows, .columns = levels.steps, .outers = levels.outers});
  std::vector<std::array<Expr, 4>> parts;
  for (const Expr& sum : sums) {
    if (sum->has_load || uses_any(sum, levels.columns)) return std::nullopt;
    if (!parts.emplace_back(builder.split(sum))[kTile].is(0)) return std::nullopt;
  }
  Operand operand{.buffer = builder.binding(read->id), .limit_count = static_cast<int32_t>(sums.size()) - 1};
  for (size_t i = 0; i < parts.size(); ++i) {
    (i == 0 ? operand.row_offsets : operand.row_limits[i - 1]) = builder.keep(builder.value(parts[i][kRows], kRows));
    (i == 0 ? operand.tap_offsets : operand.tap_limits[i - 1]) =
        builder.keep(builder.value(parts[i][kScalar] + parts[i][kColumns], kColumns));
  }
  operand.block = builder.close();
  return operand;
}

}  // namespace

std::optional<Operand> operand_in_place(Builder& builder, const Levels& levels, const Expr& term) {
  const bool is_padded = term.op() == Op::Select && is_uniform(term.arg(2));
  const Expr& read = is_padded ? term.arg(1) : term;
  if (read.op() != Op::Load || read->dtype != DType::Float32) return std::nullopt;
  std::optional<Operand> operand = read_in_place(builder, levels, read, is_padded ? term.arg(0) : true);
  if (operand && is_padded) operand->fill = builder.uniform(term.arg(2));
  return operand;
}

Operand operand_of(Builder& builder, const Levels& levels, const Expr& term) {
  if (const std::optional<Operand> operand = operand_in_place(builder, levels, term)) return *operand;
  return {.block = builder.formula(levels, cast(Type::F32, term), kTile)};
}

Weights weights_of(Builder& builder, const Levels& levels, const Expr& term) {
  for (const Expr& read : loads_in(term)) {
    const std::optional<Panels> panels = panels_of(read, levels);
    if (!panels) continue;
    Weights weights{.dtype = static_cast<int32_t>(read->dtype)};
    if (is_integer(read->dtype) && (bits_of(read->dtype) == 4 || bits_of(read->dtype) == 8)) {
      const Expr entry = code_book_entry(term, read);
      const std::optional<Dequantisation> parts = dequantisation(term, entry.defined() ? entry : read);
      const bool is_aligned = (panels->start % 2).is(0) && (panels->stride % 2).is(0);
      if (!parts || !is_aligned || !add_groups(builder, levels, *parts, weights)) continue;
      if (entry.defined()) {
        const Expr code = var(0, 16);
        weights.code_book = builder.formula({.columns = {code}}, rebuild(entry, {code}), kColumns);
      }
    } else if (read != term || (read->dtype != DType::Float32 && read->dtype != DType::Float16)) {
      continue;
    }
    place_panels(builder, levels, read, *panels, weights);
    return weights;
  }
  return {.block = builder.formula(levels, cast(Type::F32, term), kTile)};
}

Operand byte_operand_of(Builder& builder, const Levels& levels, const Quantised& term) {
  const DType dtype = term.is_signed() ? DType::Int8 : DType::Uint8;
  const Expr read = read_of(term, dtype);
  std::optional<Operand> operand = read.defined() ? read_in_place(builder, levels, read, term.condition) : std::nullopt;
  if (!operand)
    operand = Operand{.block = builder.formula(levels, select(term.condition, term.codes, term.zero), kTile)};
  operand->dtype = static_cast<int32_t>(dtype);
  operand->zeros = builder.formula({.rows = levels.rows, .outers = levels.outers}, term.zero, kRows);
  return *operand;
}

Weights byte_weights_of(Builder& builder, const Levels& levels, const Quantised& term) {
  Weights weights;
  const Expr read = term.condition.is(1) ? read_of(term, DType::Int8) : Expr();
  if (const std::optional<Panels> panels = read.defined() ? panels_of(read, levels, kQuadSteps) : std::nullopt) {
    place_panels(builder, levels, read, *panels, weights);
  } else {
    weights.block = builder.formula(levels, select(term.condition, term.codes, term.zero), kTile);
  }
  if (!term.zero.is(0))
    weights.zeros = builder.formula({.columns = levels.columns, .outers = levels.outers}, term.zero, kColumns);
  return weights;
}

}  // namespace kiln::cpu
