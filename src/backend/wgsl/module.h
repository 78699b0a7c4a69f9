#pragma once

#include <deque>

#include "backend/wgsl/buffer_access.h"
#include "backend/wgsl/shader.h"

namespace kiln::wgsl {

/// One shader in the making: its uniforms, buffers and library functions.
class Module {
 public:
  /// A size up to `largest_literal` stays in the text, where a driver can fold it.
  /// So do other numbers, unless it `hides_numbers`.
  Module(const plan::Plan& plan, int largest_literal, bool hides_numbers)
      : plan_(plan), largest_literal_(largest_literal), hides_numbers_(hides_numbers) {}

  /// WGSL for a constant or an expression of symbols. Sizes become uniforms, so that like kernels share a pipeline.
  std::string known(const Expr& value);
  /// Likewise, but never a literal.
  std::string uniform(const Expr& value);
  BufferAccess& buffer(int id);
  Library& library() { return library_; }

  /// With the functions of math.wgsl that take or give pairs of them.
  void enable_halves();

  /// The head of `main`, with `group` and `thread` as i32.
  static std::string entry(int threads);
  /// Likewise, with `subgroup_size`, which is 1 without subgroups. With them, each has threads that count in a row.
  std::string entry(int threads, bool uses_subgroups);
  /// Likewise, with `subgroup` and `lane` too, for a shader that is to use these matrices.
  std::string entry(int threads, const Matrices& matrices);
  CompiledKernel finish(const std::string& code, const Expr& workgroups);

 private:
  std::string word(const Expr& value);

  const plan::Plan& plan_;
  int largest_literal_;
  bool hides_numbers_;
  std::string preamble_;
  Library library_;
  Exprs uniforms_{Expr(0)};
  std::vector<int> buffer_ids_;
  std::deque<BufferAccess> buffers_;
};

}  // namespace kiln::wgsl
