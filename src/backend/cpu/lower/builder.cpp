#include "backend/cpu/lower/builder.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/cpu/lower/allocate_registers.h"
#include "base/error.h"
#include "ir/expr/polynomial.h"
#include "ir/expr/quantised.h"
#include "ir/expr/range.h"

namespace kiln::cpu {
namespace {

uint64_t mask_of(std::span<const Expr> vars) {
  uint64_t mask = 0;
  for (const Expr& var : vars) mask |= var->vars;
  return mask;
}

Op op_of(Reducer reducer, Type type) {
  if (type == Type::Bool) return reducer == Reducer::Sum || reducer == Reducer::Max ? Op::Or : Op::And;
  return std::array{Op::Add, Op::Mul, Op::Min, Op::Max}[static_cast<int>(reducer)];
}

bool is_number(const Expr& value) { return value.is_constant() && !std::isnan(value->value.real); }

}  // namespace

Expr stride_along(const Expr& index, std::span<const Expr> vars) {
  const uint64_t mask = mask_of(vars);
  if ((index->vars & mask) == 0) return 0;
  Exprs values(kMaxVars);
  Expr last;
  for (const Expr& var : vars) {
    if (var.op() == Op::Var) values[(last = var)->id] = 0;
  }
  const Expr start = substitute(index, values);
  values[last->id] = 1;
  const Expr stride = substitute(index, values) - start;
  return is_uniform(stride) && index == start + flatten_index(vars, plan::extents_of(vars)) * stride ? stride : Expr();
}

Builder::Builder() : program_{.instructions = {Instruction{}}} {}

backend::CompiledKernel Builder::finish(int threads) {
  header().uniform_words = static_cast<int32_t>(compiled_.uniforms.size());
  is_kept_.resize(program_.instructions.size());
  for (Instruction& instruction : program_.instructions) {
    const bool reads = instruction.code == Code::Load || instruction.code == Code::Gather;
    if (reads && compiled_.bindings[instruction.index].written) instruction.guard = 1;
  }
  allocate_registers(program_, is_kept_);
  compiled_.code = encode(program_);
  compiled_.workgroups = threads;
  return std::move(compiled_);
}

Register Builder::uniform(const Expr& value) {
  Register& known = uniforms_[value];
  if (known != 0) return known;
  Exprs& words = compiled_.uniforms;
  if (is_wide(value.type()) && words.size() % 2 == 1) words.emplace_back(0);
  known = ~static_cast<Register>(words.size());
  if (is_wide(value.type())) {
    const Expr bits = bitcast(Type::U64, value);
    words.insert(words.end(), {bits, bits >> 32});
  } else if (value.type() == Type::Bool) {
    words.push_back(select(value, -1, 0));
  } else {
    words.push_back(value.type() == Type::Index ? clamp(value, INT32_MIN, INT32_MAX) : value);
  }
  return known;
}

Register Builder::count(std::span<const Expr> vars) { return uniform(product(plan::extents_of(vars))); }

int Builder::binding(int buffer, bool written) {
  std::vector<backend::Binding>& bindings = compiled_.bindings;
  const auto index = std::ranges::find(bindings, buffer, &backend::Binding::buffer) - bindings.begin();
  if (index == bindings.size()) bindings.push_back({buffer});
  bindings[index].written |= written;
  return static_cast<int>(index);
}

void Builder::open(Levels levels) {
  levels_ = std::move(levels);
  first_ = static_cast<int>(program_.instructions.size());
  values_.clear();
  offsets_.clear();
  broadcasts_.clear();
}

Block Builder::close(Register result) {
  return {first_, static_cast<int32_t>(program_.instructions.size()), keep(result)};
}

Register Builder::keep(Register value) {
  is_kept_.resize(program_.instructions.size());
  if (value > 0) is_kept_[value] = true;
  return value;
}

Block Builder::formula(Levels levels, const Expr& value, Span span) {
  open(std::move(levels));
  return close(this->value(value, span));
}

Register Builder::emit(Instruction instruction) {
  for (const Register operand : instruction.operands) {
    if (operand > 0) instruction.changes |= program_.instructions[operand].changes;
  }
  if (instruction.span != kScalar) instruction.changes |= kResized;
  // What runs each time has no other reason to, and so shares registers with its like.
  if ((instruction.changes & kAlways) != 0) instruction.changes = kAlways;
  program_.instructions.push_back(instruction);
  return static_cast<Register>(program_.instructions.size()) - 1;
}

// Element by element, over the span of all the operands.
Register Builder::operation(Instruction instruction) {
  for (const Register operand : instruction.operands) instruction.span = Span(instruction.span | span_of(operand));
  for (int i = 0; i < 3 && instruction.operands[i] != 0 && instruction.span != kScalar; ++i) {
    Register& operand = instruction.operands[i];
    const bool stays_scalar = span_of(operand) == kScalar && (instruction.op != Op::Select || i > 0);
    instruction.guard |= (stays_scalar ? 1 : 0) << i;
    if (!stays_scalar) operand = broadcast(operand, instruction.span);
  }
  return emit(instruction);
}

Register Builder::apply(Op op, Type from, Register a, Register b) {
  const bool is_test = (op >= Op::Less && op <= Op::Equal) || op == Op::IsNan;
  return operation({.op = op, .type = is_test ? Type::Bool : from, .from = from, .operands = {a, b}});
}

Register Builder::broadcast(Register value, Span span) {
  if (span_of(value) == span) return value;
  if ((span_of(value) & ~span) != 0) bug("a value varies along more than its place in a tile does");
  Register& known = broadcasts_[{value, span}];
  if (known != 0) return known;
  Type type = value > 0 ? program_.instructions[value].type : Type::Index;
  for (const auto& [expr, word] : uniforms_) type = word == value ? expr.type() : type;
  // Over a single row or column, the result is the operand itself.
  return known = emit(
             {.code = Code::Broadcast, .type = type, .span = span, .index = span_of(value), .operands = {keep(value)}});
}

Register Builder::value(const Expr& expr) {
  if (is_uniform(expr)) return uniform(expr);
  if (const auto known = values_.find(expr); known != values_.end()) return known->second;
  const Register result = compute(expr);
  return values_[expr] = result;
}

Register Builder::compute(const Expr& expr) {
  if (expr.op() == Op::Var) return digit(expr);
  if (expr.op() == Op::Load) return load(expr);
  if (is_kernel_result(expr.op())) {
    const auto [result, type] = results_.at({expr.op(), expr->id});
    return convert(result, type, expr.type());
  }
  const Expr& first = expr.arg(0);
  const Type from = first.type();
  switch (expr.op()) {
    case Op::Add: return sum(expr);
    case Op::Cast:
      // Unsigned words are slow to convert.
      return convert(value(first), from == Type::U32 && fits_32_bits(first) ? Type::I32 : from, expr.type());
    case Op::Bitcast: return value(first);
    case Op::Narrow:
      if (const Register code = quantised(expr); code != 0) return code;
      return recode(Code::Decode, expr->dtype, recode(Code::Encode, expr->dtype, value(first)));
    case Op::Select: {
      const std::array<Register, 5> operands{value(first), value(expr.arg(1)), value(expr.arg(2))};
      return operation({.op = Op::Select, .type = expr.type(), .from = expr.type(), .operands = operands});
    }
    case Op::Min:
    case Op::Max:
      if (from == Type::F32 && is_number(expr.arg(1))) return clamped(expr);
      break;
    case Op::Div:
    case Op::Mod: {
      const int64_t divisor = from == Type::Index ? expr.arg(1).integer().value_or(0) : 0;
      if (divisor <= 0 || divisor > INT32_MAX || !std::has_single_bit<uint64_t>(divisor)) break;
      if (expr.op() == Op::Mod) return apply(Op::And, from, value(first), uniform(divisor - 1));
      return apply(Op::ShiftRight, from, value(first), uniform(std::countr_zero<uint64_t>(divisor)));
    }
    default: break;
  }
  const Register a = value(first);
  return apply(expr.op(), from, a, expr->args.size() > 1 ? value(expr.arg(1)) : 0);
}

Register Builder::sum(const Expr& expr) {
  const Type type = expr.type();
  if (type == Type::Index) {
    // Terms that vary alike are added first, so that few additions cover a whole tile.
    const std::array<Expr, 4> parts = split(expr);
    if (std::ranges::count(parts, Expr(0)) < 3) {
      Register total = 0;
      for (const Expr& part : parts) {
        if (!part.is(0)) total = total == 0 ? value(part) : apply(Op::Add, type, total, value(part));
      }
      return total;
    }
  }
  for (const int side : {0, 1}) {
    const Expr& term = expr.arg(side);
    if (term.op() != Op::Mul || is_uniform(term) || (type != Type::F32 && type != Type::Index)) continue;
    const std::array<Register, 5> operands{value(term.arg(0)), value(term.arg(1)), value(expr.arg(1 - side))};
    if (values_.contains(term) || (span_of(operands[2]) & ~(span_of(operands[0]) | span_of(operands[1]))) != 0)
      continue;
    return operation({.code = Code::MulAdd, .type = type, .from = type, .operands = operands});
  }
  const Register a = value(expr.arg(0));
  return apply(Op::Add, type, a, value(expr.arg(1)));
}

Register Builder::clamped(const Expr& expr) {
  std::array<Expr, 2> bounds;
  Expr inner = expr;
  for (const Op op : {Op::Min, Op::Max}) {
    const bool is_bound = inner.op() == op && is_number(inner.arg(1));
    bounds[op == Op::Min ? 1 : 0] = is_bound ? inner.arg(1) : cast(Type::F32, op == Op::Min ? HUGE_VAL : -HUGE_VAL);
    if (is_bound) inner = Expr(inner.arg(0));
  }
  return operation({.code = Code::Clamp,
                    .type = Type::F32,
                    .from = Type::F32,
                    .operands = {value(inner), uniform(bounds[0]), uniform(bounds[1])}});
}

// None, unless this is a whole quantisation to bytes with one zero.
Register Builder::quantised(const Expr& expr) {
  if (expr->dtype != DType::Int8 && expr->dtype != DType::Uint8) return 0;
  const Range codes = range_of(expr->dtype);
  Expr inner = expr.arg(0);
  const auto strips = [&](bool is_there) { return is_there && (inner = Expr(inner.arg(0))).defined(); };
  strips(inner.op() == Op::Cast && inner.arg(0).type() == Type::I32);
  if (!strips(inner.op() == Op::Cast && inner.type() == Type::I32) || inner.type() != Type::F32 ||
      !strips(inner.op() == Op::Min && inner.arg(1).is(static_cast<double>(codes.max))) ||
      !strips(inner.op() == Op::Max && inner.arg(1).is(static_cast<double>(codes.min))))
    return 0;
  const Expr zero = inner.op() == Op::Add ? as_integer(inner.arg(1)) : cast(Type::I32, 0);
  strips(inner.op() == Op::Add);
  if (!zero.defined() || zero->vars != 0 || !zero->range.within(codes.min, codes.max) ||
      !strips(inner.op() == Op::Round))
    return 0;
  const bool is_scaled =
      (inner.op() == Op::Mul || inner.op() == Op::Div) && (inner.arg(1)->vars & ~inner.arg(0)->vars) == 0;
  const std::array<Register, 5> operands{value(is_scaled ? inner.arg(0) : inner),
                                         value(is_scaled ? inner.arg(1) : cast(Type::F32, 1)), value(zero)};
  return operation({.code = Code::Quantise,
                    .op = is_scaled ? inner.op() : Op::Mul,
                    .type = expr.type(),
                    .from = Type::F32,
                    .dtype = expr->dtype,
                    .operands = operands});
}

Register Builder::convert(Register value, Type from, Type to) {
  if (from == Type::Bool && to != from) {
    const std::array<Register, 5> operands{value, uniform(cast(to, 1)), uniform(cast(to, 0))};
    return operation({.op = Op::Select, .type = to, .from = to, .operands = operands});
  }
  const auto is_word = [](Type type) { return type >= Type::Index && type <= Type::U32; };
  const bool saturates = from == Type::U32 && to == Type::Index;
  if (from == to || (is_word(from) && is_word(to) && !saturates)) return value;
  return operation({.op = Op::Cast, .type = to, .from = from, .operands = {value}});
}

Register Builder::recode(Code code, DType dtype, Register value) {
  const bool is_cut_off = code == Code::Encode && !is_float(dtype) && dtype != DType::Bool;
  return bits_of(dtype) >= 32 || is_cut_off ? value : operation({.code = code, .dtype = dtype, .operands = {value}});
}

Register Builder::digit(const Expr& var) {
  const std::array levels{&levels_.rows, &levels_.columns, &levels_.outers, &levels_.steps};
  for (const Level level : {kRow, kColumn, kOuter, kStep}) {
    const Exprs& vars = *levels[level];
    const auto place = std::ranges::find(vars, var);
    if (place == vars.end()) continue;
    return emit({.code = Code::Digit,
                 .span = Span((1 << level) & kTile),
                 .changes = static_cast<uint8_t>(1 << level),
                 .index = level,
                 .operands = {count({place + 1, vars.end()}), uniform(var.arg(0))}});
  }
  bug("the Var ", var, " has no loop");
}

std::array<Expr, 4> Builder::split(const Expr& index) {
  const Polynomial whole(index);
  std::array<Polynomial, 4> parts;
  parts[kScalar].offset = whole.offset;
  for (const auto& [monomial, coefficient] : whole.terms) {
    const int span = monomial->has_load ? span_of(value(monomial))
                                        : ((monomial->vars & mask_of(levels_.rows)) != 0 ? kRows : 0) |
                                              ((monomial->vars & mask_of(levels_.columns)) != 0 ? kColumns : 0);
    parts[span].add(monomial, coefficient);
  }
  return {parts[0].expr(), parts[1].expr(), parts[2].expr(), parts[3].expr()};
}

Register Builder::offsets(const Expr& part, Span span) {
  if (const auto known = offsets_.find(part); known != offsets_.end() && span_of(known->second) == span)
    return known->second;
  const Exprs& vars = span == kRows ? levels_.rows : levels_.columns;
  const Expr stride = part->has_load ? Expr() : stride_along(part, vars);
  if (stride.defined() && part == flatten_index(vars, plan::extents_of(vars)) * stride)
    return offsets_[part] = emit({.code = Code::Ramp, .span = span, .changes = span, .operands = {uniform(stride)}});
  const Register table = keep(value(part, span));
  return offsets_[part] = emit({.code = Code::Offsets, .span = span, .operands = {table}});
}

Register Builder::load(const Expr& expr) {
  const int buffer = binding(expr->id);
  Instruction read{.code = Code::Load, .type = expr.type(), .dtype = expr->dtype, .index = buffer};
  if (compiled_.bindings[buffer].written) read.changes = kAlways;
  const std::array<Expr, 4> parts = split(expr.arg(0));
  if (parts[kTile].is(0)) {
    read.operands[0] = value(parts[kScalar]);
    for (const Span span : {kRows, kColumns}) {
      if (parts[span].is(0)) continue;
      read.operands[span] = offsets(parts[span], span);
      read.span = Span(read.span | span);
    }
  } else {
    read.code = Code::Gather;
    read.span = kTile;
    read.operands[0] = value(expr.arg(0), kTile);
  }
  const bool is_plain = expr.type() == Type::U32;
  return is_plain ? emit(read) : recode(Code::Decode, expr->dtype, emit(read));
}

void Builder::store(const plan::Store& store, Span points) {
  const Expr& position = store.target.arg(0);
  const DType dtype = store.target->dtype;
  const Register condition = store.condition.is(1) ? 0 : value(store.condition);
  const Register stored = value(store.value);
  const std::array<Expr, 4> parts = split(position);
  Instruction write{
      .code = Code::Store, .type = store.value.type(), .dtype = dtype, .span = points, .changes = kAlways};
  if (store.reducer || !parts[kTile].is(0) || span_of(condition) == kTile) {
    write.code = Code::Scatter;
    write.op = store.reducer ? op_of(*store.reducer, write.type) : Op::Const;
    write.from = write.type;
    write.operands = {value(position, points),
                      broadcast(store.reducer ? stored : recode(Code::Encode, dtype, stored), points),
                      condition == 0 ? 0 : broadcast(condition, points)};
  } else {
    write.guard = span_of(condition);
    write.operands = {value(parts[kScalar]), 0, 0, broadcast(recode(Code::Encode, dtype, stored), points), condition};
    for (const Span span : {kRows, kColumns}) {
      if ((points & span) != 0) write.operands[span] = offsets(parts[span], span);
    }
  }
  write.index = binding(store.target->id, true);
  emit(write);
}

void Builder::bind(const Expr& result, Register value, Type type) {
  results_[{result.op(), result->id}] = {value, type};
}

void Builder::give(const Expr& result, Slot slot, Span span) {
  bind(result, emit({.code = Code::Given, .type = result.type(), .span = span, .changes = kAlways, .index = slot}),
       result.type());
}

Register Builder::accumulator(const Expr& first, Span span) {
  return keep(emit(
      {.code = Code::Broadcast, .type = first.type(), .span = span, .changes = kAlways, .operands = {uniform(first)}}));
}

void Builder::accumulate(Register total, Reducer reducer, Register term, Type type) {
  const Register updated = apply(op_of(reducer, type), type, total, term);
  program_.instructions[updated].address = total;
}

Register Builder::fold(Register tile, Reducer reducer, Type type, Span span) {
  return emit({.code = Code::Fold,
               .op = op_of(reducer, type),
               .type = type,
               .from = type,
               .span = span,
               .operands = {broadcast(tile, kTile)}});
}

Register Builder::scan(Register tile, Reducer reducer, Type type, Register carry) {
  return emit({.code = Code::Scan,
               .op = op_of(reducer, type),
               .type = type,
               .from = type,
               .span = kTile,
               .operands = {broadcast(tile, kTile), carry}});
}

}  // namespace kiln::cpu
