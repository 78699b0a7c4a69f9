#include "backend/wgsl/block.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backend/wgsl/cancellation.h"
#include "backend/wgsl/extremes.h"
#include "backend/wgsl/operations.h"
#include "base/error.h"
#include "ir/expr/quantised.h"
#include "ir/expr/range.h"

namespace kiln::wgsl {
namespace {

// What both arms of a branch share is emitted twice, so nesting is bounded.
constexpr int kMostOpenBranches = 3;

bool is_scalar_only(const Expr& value) { return value.type() == Type::Index || is_wide(value.type()); }

bool is_fraction(const Expr& value) {
  return value.is_constant() && value.type() == Type::F32 && std::floor(value->value.real) < value->value.real;
}

// Float64 reaches a kernel only as a choice among values that the host knows.
Expr cast_choices(Type type, const Expr& value) {
  if (is_uniform(value)) return cast(type, value);
  if (value.op() != Op::Select) fail("expected no float64 on the GPU, got ", value);
  return select(value.arg(0), cast_choices(type, value.arg(1)), cast_choices(type, value.arg(2)));
}

}  // namespace

void Block::close() {
  for (; named_.size() > scopes_.back(); named_.pop_back()) names_.erase(named_.back());
  scopes_.pop_back();
  line('}');
}

void Block::remember(const Expr& value, std::string name) {
  if (names_.insert_or_assign(value, std::move(name)).second) named_.push_back(value);
}

void Block::bind(const Expr& value, const std::string& name) {
  if (value.is_constant()) return;
  remember(value, name);
  if (!varies(value)) return;
  for (int lane = 0; lane < width_; ++lane) remember(in_lane(value, lane), cat(name, '.', "xyzw"[lane]));
}

Expr Block::in_lane(const Expr& value, int lane) const { return substitute(value, Exprs{lane}); }

// Which aligned vector the lanes of `position` are, if they are one; else undefined.
Expr Block::vector_position(const Expr& position) const {
  const Expr start = position - lane_;
  return !varies(start) && (start % width_).is(0) ? start / width_ : Expr();
}

std::string Block::operator()(const Expr& value) {
  // Sizes that are equal by chance get uniforms of their own, or the text would depend on that chance.
  if (value.is_constant()) return module_.known(value);
  if (const auto known = names_.find(value); known != names_.end()) return known->second;
  if (is_uniform(value)) {
    remember(value, module_.uniform(value));
  } else if (value.op() == Op::Select) {
    remember(value, chosen(value));
  } else if (const Expr ranked = through_ranks(value); ranked.defined()) {
    remember(value, (*this)(ranked));
  } else {
    const std::string code = compute(value);
    remember(value, fresh_name());
    line("let ", names_[value], " = ", code, ';');
  }
  return names_[value];
}

std::string Block::vector(const Expr& value) {
  const std::string name = (*this)(value);
  return varies(value) || width_ == 1 ? name : cat(type_name(value.type(), width_), '(', name, ')');
}

std::string Block::opaque(const std::string& name, int width) {
  const std::string bits = type_name(Type::I32, width);
  return cat("bitcast<", type_name(Type::F32, width), ">(bitcast<", bits, ">(", name, ") ^ ", bits, '(',
             module_.uniform(0), "))");
}

std::string Block::lane_by_lane(const Expr& value) {
  std::vector<std::string> lanes;
  lanes.reserve(width_);
  for (int lane = 0; lane < width_; ++lane) lanes.push_back((*this)(in_lane(value, lane)));
  return cat(type_name(value.type(), width_), '(', join(lanes, ", "), ')');
}

std::string Block::compute(const Expr& value) {
  if (value.op() == Op::Load) return read(value);
  if (value.op() == Op::LoopResult) return statistic_name(value);
  if (value.op() == Op::Var || is_kernel_result(value.op())) bug(value, " has no value here");
  const Expr& first = value.arg(0);
  if (first.type() == Type::F64) return (*this)(cast_choices(value.type(), value.op() == Op::Cast ? first : value));
  const int width = varies(value) ? width_ : 1;
  if (width > 1 && is_scalar_only(first)) return lane_by_lane(value);
  if (first.type() == Type::Index && (value.op() == Op::Div || value.op() == Op::Mod)) return index_division(value);
  if (std::string code = width == 4 ? quantising(value) : ""; !code.empty()) return code;
  std::vector<std::string> args;
  const bool mixes_widths = value.op() <= Op::Mul;
  for (const Expr& arg : value->args) args.push_back(width == 1 || mixes_widths ? (*this)(arg) : vector(arg));
  if (const std::optional<size_t> position = cancelling_operand(value)) {
    args[*position] = opaque(args[*position], mixes_widths && !varies(value.arg(*position)) ? 1 : width);
  }
  if (value.op() == Op::Pow && is_fraction(value.arg(1)))
    return module_.library().call("pow_fraction_f32", args, width);
  // Equal text shares a pipeline.
  if (value.op() == Op::Add && value.type() == Type::F32 && args[1] < args[0]) std::swap(args[0], args[1]);
  if (value.op() >= Op::Cast) return conversion(module_.library(), value, args[0], width);
  return operation(module_.library(), value.op(), first.type(), args, width);
}

// The steps of quantising, which are much of a short product's time, have cheaper forms. Empty for anything else.
std::string Block::quantising(const Expr& value) {
  const Expr& first = value.arg(0);
  if (first.type() != Type::F32) return "";
  const auto call = [&](std::string_view name, const Exprs& operands) {
    std::vector<std::string> args;
    for (const Expr& operand : operands) args.push_back(vector(operand));
    return module_.library().call(name, args, 4);
  };
  if (value.op() == Op::Round && first.op() == Op::Div) return call("round_quotient", first->args);
  const auto is_bounded = [](const Expr& inner, Op op) {
    return inner.op() == op && inner.arg(1).is_constant() && std::abs(inner.arg(1)->value.real) < 1 << 24;
  };
  const bool is_clamped = value.op() == Op::Cast && value.type() == Type::I32 && is_bounded(first, Op::Min) &&
                          is_bounded(first.arg(0), Op::Max) && (first.arg(0).arg(1) <= first.arg(1)).is(1);
  return is_clamped ? call("clamp_to_i32", {first.arg(0).arg(0), first.arg(0).arg(1), first.arg(1)}) : "";
}

std::string Block::read(const Expr& load) {
  const int width = varies(load) ? width_ : 1;
  const Expr position = width > 1 ? vector_position(load.arg(0)) : load.arg(0);
  if (!position.defined()) return lane_by_lane(load);
  BufferAccess& buffer = module_.buffer(load->id);
  if (width == 4 && bits_of(load->dtype) < 32) return cat(buffer.unpacker(), '(', raw_words(load, position), ')');
  return cat(buffer.reader(width), "(u32(", (*this)(position), "))");
}

// Narrow vectors at known places within the same 16 bytes share one fetch.
std::string Block::raw_words(const Expr& load, const Expr& position) {
  BufferAccess& buffer = module_.buffer(load->id);
  const int bits = 4 * bits_of(load->dtype);
  const std::optional<int64_t> place = (position % (128 / bits)).integer();
  if (!place) return cat(buffer.raw_reader(), "(u32(", (*this)(position), "))");
  const Expr words = kiln::load(load->id, DType::Uint64, {position / (128 / bits)});
  if (!names_.contains(words)) {
    const std::string at = (*this)(words.arg(0));
    remember(words, fresh_name());
    line("let ", names_[words], " = ", buffer.words_reader(), "(u32(", at, "));");
  }
  return buffer.raw_within(names_[words], static_cast<int>(*place));
}

Expr Block::packed_codes(const Expr& codes) const {
  const Expr& load = codes.op() == Op::Cast ? codes.arg(0) : codes;
  const bool is_packed = load.op() == Op::Load && bits_of(load->dtype) <= 8 && load->range.min >= 0 &&
                         is_integer(load->dtype) && vector_position(load.arg(0)).defined();
  return is_packed ? load : Expr();
}

std::string Block::raw(const Expr& load) {
  const Expr position = load.op() == Op::Load ? vector_position(load.arg(0)) : Expr();
  return position.defined() ? raw_words(load, position) : "";
}

std::string Block::raw_pair(const Expr& first, const Expr& second) {
  const Expr position = vector_position(first.arg(0));
  if (first->id != second->id || !(position % 2).is(0) || vector_position(second.arg(0)) != position + 1) return "";
  return cat(module_.buffer(first->id).raw_reader(), "(2 * u32(", (*this)(position / 2), "))");
}

std::string Block::packed(const Exprs& vectors) {
  const auto is_chosen_whole = [&](const Expr& value) {
    return value.op() == Op::Select && value.arg(0) == vectors[0].arg(0) && !varies(value.arg(0));
  };
  // After a branch, unlike a select, nothing waits for the loads until their words are used.
  if (open_branches_ < kMostOpenBranches && std::ranges::all_of(vectors, is_chosen_whole)) {
    return branches(vectors[0].arg(0), "vec4u", [&](size_t position) {
      Exprs arms;
      for (const Expr& value : vectors) arms.push_back(value.arg(position));
      return packed(arms);
    });
  }
  std::vector<std::string> parts;
  for (const Expr& value : vectors) {
    const bool is_half = is_real(value.type());
    const Expr load = !is_half && value.op() == Op::Cast ? value.arg(0) : value;
    const bool is_packed = load.op() == Op::Load && (is_half ? load->dtype == DType::Float16 : is_byte(load->dtype));
    if (const Expr position = is_packed ? vector_position(load.arg(0)) : Expr(); position.defined()) {
      parts.push_back(raw_words(load, position));
    } else {
      parts.push_back(module_.library().call(is_half ? "pack_halves" : "pack_bytes", std::array{vector(value)}));
    }
  }
  return cat("vec4u(", join(parts, ", "), ')');
}

std::string Block::index_division(const Expr& value) {
  const Expr& x = value.arg(0);
  const Expr& divisor = value.arg(1);
  const std::string top = (*this)(x);
  if (value.op() == Op::Mod) {
    const std::string quotient = (*this)(x / divisor);
    return cat(top, " - ", quotient, " * ", (*this)(divisor));
  }
  if (divisor->range.min < 0 || !is_non_negative(x)) {
    return module_.library().call("floor_div", std::array{top, (*this)(divisor)});
  }
  // GPUs have no integer divider. Below 2^21, a reciprocal's error cannot cross half a step.
  const bool is_small = divisor->range.max <= 4;
  if (is_uniform(divisor) && !is_small && x->range.max < (1 << 21)) {
    return cat("i32((f32(", top, ") + 0.5) * ", module_.uniform(1.0 / cast(Type::F32, divisor)), ')');
  }
  return cat("i32(u32(", top, ") / u32(", is_small && divisor.is_constant() ? literal(divisor) : (*this)(divisor),
             "))");
}

std::string Block::chosen(const Expr& select) {
  const Expr& condition = select.arg(0);
  const auto arm = [&](size_t position) {
    return varies(select) ? vector(select.arg(position)) : (*this)(select.arg(position));
  };
  const auto is_new = [&](const Expr& load) { return !names_.contains(load); };
  const Exprs loads = condition->has_load || varies(condition) ? Exprs() : loads_in(select);
  const std::string test = (*this)(condition);
  if (open_branches_ < kMostOpenBranches && std::count_if(loads.begin(), loads.end(), is_new) >= 3)
    return branches(condition, type_name(select.type(), varies(select) ? width_ : 1), arm);
  std::string name = fresh_name();
  const std::string if_true = arm(1);
  line("let ", name, " = select(", arm(2), ", ", if_true, ", ", test, ");");
  return name;
}

std::string Block::branches(const Expr& condition, const std::string& type, FunctionRef<std::string(size_t)> arm) {
  const std::string test = (*this)(condition);
  std::string name = fresh_name();
  line("var ", name, ": ", type, ';');
  ++open_branches_;
  for (const size_t position : {1, 2}) {
    open(position == 1 ? cat("if (", test, ')') : "else");
    line(name, " = ", arm(position), ';');
    close();
  }
  --open_branches_;
  return name;
}

void Block::write(const std::string& function, const Expr& position, const std::string& value) {
  const std::string call = cat(function, "(u32(", (*this)(position), "), ", value, ");");
  line(guard_.empty() ? call : cat("if (", guard_, ") { ", call, " }"));
}

// A plain write of part of a word clears it and then sets bits, which would blend two writers' values.
bool Block::needs_update(const plan::Store& store, int width) {
  return store.reducer || (store.may_collide && module_.buffer(store.target->id).shares_words(width));
}

void Block::write_one(const plan::Store& store, const Expr& position, const std::string& value) {
  BufferAccess& buffer = module_.buffer(store.target->id);
  const Type type = store.value.type();
  if (store.reducer && is_wide(type)) {
    const std::string current = cat(buffer.reader(1), "(u32(", (*this)(position), "))");
    return write(buffer.writer(1), position, combination(module_.library(), *store.reducer, type, current, value));
  }
  write(needs_update(store, 1) ? buffer.updater(store.reducer) : buffer.writer(1), position, value);
}

void Block::store(const plan::Store& store, const Expr& inside, bool has_room) {
  if (!store.condition.is(1) && !varies(store.condition)) {
    plan::Store unconditional = store;
    unconditional.condition = true;
    open("if (", (*this)(store.condition), ')');
    this->store(unconditional, inside, has_room);
    return close();
  }
  const Expr& position = store.target.arg(0);
  const bool is_vector = varies(position) || varies(store.value) || varies(store.condition);
  const bool is_whole = is_vector && !is_wide(store.value.type()) && !needs_update(store, width_) &&
                        store.condition.is(1) && (has_room || inside.is(1));
  if (const Expr whole = is_whole ? vector_position(position) : Expr(); whole.defined()) {
    const std::string value = vector(store.value);
    return write(module_.buffer(store.target->id).writer(width_), whole, value);
  }
  const bool has_lanes = varies(store.value) && !is_wide(store.value.type());
  const std::string lanes = has_lanes ? (*this)(store.value) : "";
  for (int lane = 0; lane < (is_vector ? width_ : 1); ++lane) {
    const Expr condition = in_lane(inside && store.condition, lane);
    if (condition.is(0)) continue;
    const std::string value = has_lanes ? cat(lanes, '.', "xyzw"[lane]) : (*this)(in_lane(store.value, lane));
    if (!condition.is(1)) open("if (", (*this)(condition), ')');
    write_one(store, in_lane(position, lane), value);
    if (!condition.is(1)) close();
  }
}

}  // namespace kiln::wgsl
