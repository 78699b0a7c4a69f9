#include <array>

#include "base/text.h"
#include "ir/expr/expr.h"

namespace kiln {
namespace {

// In the order of Op, from Add on. Names that start with a letter print as calls.
constexpr std::array<std::string_view, 37> kOperations{
    "+",   "-",   "*",    "/",    "%",       "min", "max",    "pow",   "&",       "|",      "^",     "<<",  ">>",
    "<",   "<=",  "==",   "not",  "neg",     "abs", "floor",  "round", "sqrt",    "exp",    "expm1", "log", "log1p",
    "sin", "cos", "atan", "tanh", "sigmoid", "erf", "is_nan", "cast",  "bitcast", "narrow", "select"};
constexpr std::array<std::string_view, 9> kTypes{"bool", "index", "i32", "u32", "i64", "u64", "f32", "f64", "real"};

// A DAG can unfold to a tree of any size.
constexpr size_t kLongestText = 2000;

void print(std::string& text, const Expr& expr, size_t end, bool nested);

void print_args(std::string& text, const Expr& expr, size_t end) {
  for (size_t position = 0; position < expr->args.size(); ++position) {
    if (position > 0) text += ", ";
    print(text, expr.arg(position), end, false);
  }
}

void print(std::string& text, const Expr& expr, size_t end, bool nested) {
  if (!expr.defined() || text.size() > end) return append_text(text, '?');
  switch (expr.op()) {
    case Op::Const:
      return is_real(expr.type()) ? append_text(text, expr->value.real) : append_text(text, expr->value.integer);
    case Op::Symbol: return append_text(text, cat('s', expr->id));
    case Op::Var: return append_text(text, cat('i', expr->id));
    case Op::AttentionScore: return append_text(text, "score");
    case Op::AttentionPeak: return append_text(text, "peak");
    case Op::AttentionTotal: return append_text(text, "total");
    case Op::LoopResult: return append_text(text, cat("result", expr->id));
    case Op::Load:
      text += cat('t', expr->id, '[');
      print_args(text, expr, end);
      return append_text(text, ']');
    default: break;
  }
  std::string_view name = kOperations.at(static_cast<size_t>(expr.op()) - static_cast<size_t>(Op::Add));
  if (expr.op() == Op::Cast) name = kTypes.at(static_cast<size_t>(expr.type()));
  if (expr.op() == Op::Narrow) name = name_of(expr->dtype);
  if (name[0] >= 'a' && name[0] <= 'z') {
    text += cat(name, '(');
    print_args(text, expr, end);
    return append_text(text, ')');
  }
  const auto needs_brackets = [&](const Expr& arg) { return expr.op() != Op::Add || arg.op() > Op::Mod; };
  if (nested) text += '(';
  print(text, expr.arg(0), end, needs_brackets(expr.arg(0)));
  text += cat(' ', name, ' ');
  print(text, expr.arg(1), end, needs_brackets(expr.arg(1)));
  if (nested) text += ')';
}

}  // namespace

std::string_view name_of(Reducer reducer) {
  constexpr std::array<std::string_view, 4> kReducers{"sum", "product", "min", "max"};
  return kReducers.at(static_cast<size_t>(reducer));
}

void append_text(std::string& text, const Expr& expr) { print(text, expr, text.size() + kLongestText, false); }

}  // namespace kiln
