#pragma once

#include "compile/compilation.h"

namespace kiln::compile {

/// The buffers that stand for pages `first` to `last` of one that is split.
struct Reach {
  int first = 0;
  int last = 0;

  int count() const { return last - first + 1; }
  bool operator==(const Reach&) const = default;
};

/// Cuts each buffer that is larger than a binding into pages, which are buffers of their own.
/// A place is a Load of a buffer that was cut.
class Pages {
 public:
  Pages(Compilation& compilation, plan::Plan& plan);

  bool empty() const { return splits_.empty(); }
  bool is_split(int buffer) const { return splits_.contains(buffer); }
  /// Appends a buffer, and cuts it if need be.
  int add(plan::Buffer buffer);

  /// The pages that a place can be on. The sizes that this depends on become guards.
  Reach reach(const Expr& place) const;
  /// The place as a Load of one page, and whether it is there. What is out of reach counts to the nearest page.
  Expr on_page(const Expr& place, int page) const;
  Expr is_on(const Expr& place, int page) const;
  /// The value at a place, whichever page it is on.
  Expr selected(const Expr& place) const;

 private:
  struct Split {
    Reach pages;
    int64_t page_elements = 0;
  };

  void split_if_large(int buffer);
  Expr pinned(const Expr& position) const;
  Expr is_before(const Expr& place, int page) const;

  Compilation& compilation_;
  plan::Plan& plan_;
  std::unordered_map<int, Split> splits_;
};

}  // namespace kiln::compile
