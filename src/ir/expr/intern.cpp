#include "ir/expr/intern.h"

#include <array>
#include <bit>

#include "base/mutex.h"
#include "ir/expr/range.h"

namespace kiln {
namespace {

uint64_t mix(uint64_t seed, uint64_t value) {
  const uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15ULL;
  return mixed ^ (mixed >> 29);
}

bool same_structure(const ExprNode& a, const ExprNode& b) {
  return a.op == b.op && a.type == b.type && a.dtype == b.dtype && a.id == b.id &&
         std::bit_cast<uint64_t>(a.value) == std::bit_cast<uint64_t>(b.value) && a.args == b.args;
}

class Table {
 public:
  Mutex mutex;

  ExprNode* find(const ExprNode& wanted) {
    ExprNode* node = bucket(wanted);
    while (node != nullptr && (node->hash != wanted.hash || !same_structure(*node, wanted))) {
      node = node->next_in_bucket;
    }
    return node;
  }

  void insert(ExprNode* node) {
    if (++count_ > buckets_.size()) grow();
    link(node);
  }

  void erase(ExprNode* node) {
    ExprNode** place = &bucket(*node);
    while (*place != node) place = &(*place)->next_in_bucket;
    *place = node->next_in_bucket;
    --count_;
  }

 private:
  ExprNode*& bucket(const ExprNode& node) { return buckets_[node.hash & (buckets_.size() - 1)]; }
  void link(ExprNode* node) { node->next_in_bucket = std::exchange(bucket(*node), node); }

  void grow() {
    for (ExprNode* node : std::exchange(buckets_, std::vector<ExprNode*>(buckets_.size() * 2))) {
      while (node != nullptr) link(std::exchange(node, node->next_in_bucket));
    }
  }

  std::vector<ExprNode*> buckets_ = std::vector<ExprNode*>(256);
  size_t count_ = 0;
};

// There are several, so that threads that compile side by side rarely meet.
Table& table_of(const ExprNode& node) {
  constexpr int kBits = 4;
  // Never destroyed, since expressions in static storage may outlive them.
  static auto* const tables = new std::array<Table, 1 << kBits>;
  return (*tables)[node.hash >> (64 - kBits)];
}

/// In place of the count of a node that is never freed.
constexpr int kImmortal = INT32_MAX;

void retain(ExprNode& node) {
  const std::atomic_ref references(node.references);
  if (references.load(std::memory_order_relaxed) != kImmortal) references.fetch_add(1, std::memory_order_relaxed);
}

/// Whether that was the last reference, and the node is out of its table.
bool release(ExprNode& node) {
  const std::atomic_ref references(node.references);
  for (int count = references.load(std::memory_order_relaxed); count > 1;) {
    if (count == kImmortal || references.compare_exchange_weak(count, count - 1, std::memory_order_release))
      return false;
  }
  // The last goes under the lock, or intern() might find the node as it dies.
  Table& table = table_of(node);
  const std::lock_guard lock(table.mutex);
  if (references.fetch_sub(1, std::memory_order_acq_rel) > 1) return false;
  table.erase(&node);
  return true;
}

void derive_hash(ExprNode& node) {
  const uint64_t tag = static_cast<uint64_t>(node.op) | static_cast<uint64_t>(node.type) << 8 |
                       static_cast<uint64_t>(node.dtype) << 16 | static_cast<uint64_t>(node.id) << 24;
  node.hash = mix(mix(1, tag), std::bit_cast<uint64_t>(node.value));
  for (const Expr& arg : node.args) node.hash = mix(node.hash, arg->hash);
}

void derive_properties(ExprNode& node) {
  node.has_load = is_read(node.op);
  node.has_symbol = node.op == Op::Symbol;
  node.form = mix(static_cast<uint64_t>(node.op) + 1, node.op == Op::Var ? node.id << 8 : 0);
  for (const Expr& arg : node.args) {
    node.vars |= arg->vars;
    node.has_load |= arg->has_load;
    node.has_symbol |= arg->has_symbol;
    if (node.op != Op::Var) node.form = mix(node.form, arg->form);
  }
  if (node.op == Op::Var) node.vars = uint64_t{1} << node.id;
  node.range = range_of(node);
}

constexpr int kSmallIndices = 256;

// Half of all expressions that are built are these, so they go without the cost of a lock and an atomic count.
ExprNode* small_indices() {
  static ExprNode* const nodes = [] {
    auto* made = new ExprNode[kSmallIndices];
    for (int value = 0; value < kSmallIndices; ++value) {
      made[value].value.integer = value;
      made[value].references = kImmortal;
      derive_hash(made[value]);
      derive_properties(made[value]);
    }
    return made;
  }();
  return nodes;
}

}  // namespace

Expr::Expr(ExprNode* node) : node_(node) { retain(*node_); }

Expr::Expr(const Expr& other) noexcept : node_(other.node_) {
  if (node_ != nullptr) retain(*node_);
}

Expr::~Expr() {
  if (node_ != nullptr && release(*node_)) delete node_;
}

Expr intern(ExprNode node) {
  const bool is_index = node.op == Op::Const && node.type == Type::Index;
  if (is_index && node.value.integer >= 0 && node.value.integer < kSmallIndices)
    return Expr(&small_indices()[node.value.integer]);
  derive_hash(node);
  Table& table = table_of(node);
  const std::lock_guard lock(table.mutex);
  if (ExprNode* known = table.find(node)) return Expr(known);
  auto* fresh = new ExprNode(std::move(node));
  derive_properties(*fresh);
  table.insert(fresh);
  return Expr(fresh);
}

Expr intern(Op op, Type type, Exprs args) { return intern({.op = op, .type = type, .args = std::move(args)}); }

bool comes_before(const Expr& a, const Expr& b) {
  if (a->vars != b->vars) return a->vars < b->vars;
  return a->form != b->form ? a->form < b->form : a->hash < b->hash;
}

}  // namespace kiln
