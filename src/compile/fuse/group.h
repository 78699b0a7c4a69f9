#pragma once

#include "compile/compilation.h"

namespace kiln::compile {

/// A tensor that a kernel computes.
struct Member {
  int tensor = -1;
  /// Its index and value in the kernel's Vars. The value is undefined where later members cannot use it.
  Exprs index;
  Expr value;
  /// Which of the kernel's points have an element of it, if it is a slice.
  Expr condition = true;
};

/// A kernel that is being put together.
struct Group {
  plan::Kernel kernel;
  std::vector<Member> members;
  /// Whether further reductions and loops over the same rows may follow.
  bool takes_loops = false;

  const Member* find(int tensor) const;
  /// Appends a member and the store that writes it.
  void add(const Compilation& compilation, Member member, std::vector<plan::Store>& stores);
  /// Appends a reduction, and the member that is its result.
  void add_reduction(const Compilation& compilation, int tensor, Exprs index, Exprs reduce_axes, Exprs terms);
};

/// The kernel that computes one stored tensor by itself.
Group start_group(Compilation& compilation, int id);

/// The group with a Map or Reduce attached, if all it reads of the group is at hand there.
std::optional<Group> attach(Compilation& compilation, const Group& group, int id);

}  // namespace kiln::compile
