#pragma once

#include "backend/wgsl/module.h"
#include "base/text.h"
#include "ir/expr/rewrite.h"

namespace kiln::wgsl {

/// Generators substitute all of a kernel's Vars. The first id is then the lane of a vector, and a Block has the others.
constexpr int kLaneVar = 0;
inline Expr lane_var(int width) { return var(kLaneVar, width); }

/// The private variable that holds a statistic; see find_statistics.
inline std::string statistic_name(const Expr& result) { return cat("statistic", result->id + 1); }

/// The statements of one function. Each expression is computed once in a scope, as a vector if it depends on the lane.
class Block {
 public:
  Block(Module& module, int width) : module_(module), lane_(lane_var(width)), width_(width) {}

  const Expr& lane() const { return lane_; }
  VarAllocator& vars() { return vars_; }
  const std::string& text() const { return text_; }

  /// Emits what `value` needs and returns its name.
  std::string operator()(const Expr& value);
  /// Likewise, as a vector even where all lanes are equal.
  std::string vector(const Expr& value);
  /// WGSL for a vec4u that holds two vectors of four reals as float16, or the low bytes of four vectors of integers.
  std::string packed(const Exprs& vectors);
  /// The load behind unsigned codes that lie side by side in a word, if that is what they are.
  Expr packed_codes(const Expr& codes) const;
  /// WGSL for the words of a narrow load of a whole vector, with its bits lowest. Empty if it is not one.
  std::string raw(const Expr& load);
  /// Likewise for the word that two such vectors of four bits make, with no arithmetic on what is loaded.
  std::string raw_pair(const Expr& first, const Expr& second);
  /// A float32 whose value the shader's compiler cannot know.
  std::string opaque(const std::string& name, int width);
  /// Says that a Var, or a loop's result, has a name already.
  void bind(const Expr& value, const std::string& name);
  /// A store whose Vars are substituted. Only lanes that are `inside` may be written, unless the buffer `has_room`.
  void store(const plan::Store& store, const Expr& inside, bool has_room);

  void guard_writes(std::string_view condition) { guard_ = condition; }

  template <class... Parts>
  void line(const Parts&... parts) {
    text_.append(2 * scopes_.size() + 2, ' ');
    (append_text(text_, parts), ...);
    text_ += '\n';
  }
  template <class... Parts>
  void open(const Parts&... head) {
    line(head..., " {");
    scopes_.push_back(named_.size());
  }
  void close();

 private:
  static bool varies(const Expr& value) { return uses_var(value, kLaneVar); }
  Expr in_lane(const Expr& value, int lane) const;
  Expr vector_position(const Expr& position) const;
  void remember(const Expr& value, std::string name);
  std::string fresh_name() { return cat('v', next_name_++); }
  std::string compute(const Expr& value);
  std::string lane_by_lane(const Expr& value);
  std::string quantising(const Expr& value);
  std::string read(const Expr& load);
  std::string raw_words(const Expr& load, const Expr& position);
  std::string index_division(const Expr& value);
  std::string chosen(const Expr& select);
  /// `arm` emits a select's argument 1 or 2, and names it.
  std::string branches(const Expr& condition, const std::string& type, FunctionRef<std::string(size_t)> arm);
  void write(const std::string& function, const Expr& position, const std::string& value);
  bool needs_update(const plan::Store& store, int width);
  void write_one(const plan::Store& store, const Expr& position, const std::string& value);

  Module& module_;
  Expr lane_;
  VarAllocator vars_{kLaneVar + 1};
  int width_;
  std::string text_;
  std::string guard_;
  ExprMap<std::string> names_;
  Exprs named_;
  std::vector<size_t> scopes_;  // how much of named_ each open scope began with
  int next_name_ = 0;
  int open_branches_ = 0;
};

}  // namespace kiln::wgsl
