#include "ir/expr/rewrite.h"

#include <vector>

#include "ir/expr/intern.h"

namespace kiln {
namespace {

// Memoised, or a DAG would be walked as the tree it unfolds to.
class Rewriter {
 public:
  using Rule = FunctionRef<Expr(const Expr&, Rewriter&)>;
  explicit Rewriter(Rule rule) : rule_(rule) {}

  Expr operator()(const Expr& expr) {
    const bool is_memoised = is_shared(expr) && !expr->args.empty() && expr.op() != Op::Var;
    if (const auto known = is_memoised ? done_.find(expr) : done_.end(); known != done_.end()) return known->second;
    Expr result = rule_(expr, *this);
    if (result == expr) return result;
    if (!result.defined()) result = with_new_args(expr);
    if (is_memoised) done_.emplace(expr, result);
    return result;
  }

  Expr with_new_args(const Expr& expr) {
    if (is_binary(expr.op())) {
      const Expr a = (*this)(expr.arg(0));
      const Expr b = (*this)(expr.arg(1));
      return a == expr.arg(0) && b == expr.arg(1) ? expr : binary(expr.op(), a, b);
    }
    Exprs args;
    args.reserve(expr->args.size());
    for (const Expr& arg : expr->args) {
      args.push_back((*this)(arg));
      // Only the arm that is taken need be rewritten.
      if (expr.op() == Op::Select && args.size() == 1 && args[0].is_constant()) {
        Expr taken = (*this)(expr.arg(args[0].is(0) ? 2 : 1));
        if (taken.type() == expr.type()) return taken;
      }
    }
    return rebuild(expr, std::move(args));
  }

 private:
  Rule rule_;
  ExprMap<Expr> done_;
};

// Most walks are short, and a std::unordered_set would spend them allocating.
class NodeSet {
 public:
  /// Whether it is new.
  bool insert(const ExprNode* node) {
    if (2 * count_ >= slots_.size()) grow();
    const ExprNode*& slot = slot_for(node);
    if (slot == node) return false;
    slot = node;
    ++count_;
    return true;
  }

 private:
  const ExprNode*& slot_for(const ExprNode* node) {
    for (auto at = static_cast<size_t>(node->hash);; ++at) {
      const ExprNode*& slot = slots_[at & (slots_.size() - 1)];
      if (slot == nullptr || slot == node) return slot;
    }
  }

  void grow() {
    const size_t size = slots_.empty() ? 32 : 4 * slots_.size();
    for (const ExprNode* node : std::exchange(slots_, std::vector<const ExprNode*>(size))) {
      if (node != nullptr) slot_for(node) = node;
    }
  }

  std::vector<const ExprNode*> slots_;
  size_t count_ = 0;
};

void visit_once(const Expr& expr, NodeSet& seen, bool loads_only, FunctionRef<void(const Expr&)> visitor) {
  if (loads_only && !expr->has_load) return;
  if (is_shared(expr) && !seen.insert(expr.node())) return;
  if (expr.op() != Op::Var) {
    for (const Expr& arg : expr->args) visit_once(arg, seen, loads_only, visitor);
  }
  if (!loads_only || expr.op() == Op::Load) visitor(expr);
}

}  // namespace

Expr rebuild(const Expr& expr, Exprs args) {
  if (args == expr->args) return expr;
  if (is_read(expr.op())) return make_read(expr.op(), expr->id, expr->dtype, std::move(args));
  switch (expr.op()) {
    case Op::Var: return var(expr->id, args[0]);
    case Op::Select: return select(args[0], args[1], args[2]);
    case Op::Cast: return cast(expr.type(), args[0]);
    case Op::Bitcast: return bitcast(expr.type(), args[0]);
    case Op::Narrow: return narrow(expr->dtype, args[0]);
    default: return args.size() == 1 ? unary(expr.op(), args[0]) : binary(expr.op(), args[0], args[1]);
  }
}

Expr rewrite(const Expr& expr, FunctionRef<Expr(const Expr&)> replace) {
  const auto rule = [&](const Expr& part, Rewriter&) { return replace(part); };
  return Rewriter(rule)(expr);
}

Expr substitute(const Expr& expr, std::span<const Expr> values) {
  uint64_t replaced = 0;
  for (size_t id = 0; id < values.size(); ++id) replaced |= uint64_t{values[id].defined() ? 1U : 0U} << id;
  return rewrite(expr, [&](const Expr& part) {
    if ((part->vars & replaced) == 0) return part;
    return part.op() == Op::Var ? values[part->id] : Expr();
  });
}

Expr replace_loads(const Expr& expr, FunctionRef<Expr(const Expr& load)> replace) {
  const auto rule = [&](const Expr& part, Rewriter& rewriter) {
    if (!part->has_load) return part;
    return part.op() == Op::Load ? replace(rewriter.with_new_args(part)) : Expr();
  };
  return Rewriter(rule)(expr);
}

void visit(std::span<const Expr> roots, FunctionRef<void(const Expr&)> visitor) {
  NodeSet seen;
  for (const Expr& root : roots) visit_once(root, seen, false, visitor);
}

bool contains(const Expr& expr, Op op) {
  bool found = false;
  visit({&expr, 1}, [&](const Expr& part) { found = found || part.op() == op; });
  return found;
}

Exprs loads_in(std::span<const Expr> roots) {
  Exprs loads;
  NodeSet seen;
  for (const Expr& root : roots) visit_once(root, seen, true, [&](const Expr& found) { loads.push_back(found); });
  return loads;
}

}  // namespace kiln
