#pragma once

#include "compile/compilation.h"

namespace kiln::compile {

/// The roles of a Contract's axes, read from which side uses each.
struct Contraction {
  Contraction(const Compilation& compilation, const Definition& tensor);

  /// The tensor's index and both sides in terms of the Vars below. A grouped convolution's channel becomes two Vars.
  Exprs index;
  Expr left;
  Expr right;
  Exprs batch;
  Exprs rows;     // only the left side uses them
  Exprs columns;  // only the right side does; the widest is last
  Exprs reduce_axes;
  /// The axis along which a thread should compute a vector, or -1: the last column's, or a depthwise channel.
  int vector_axis = -1;
  /// Whether the tiled template suits it. Otherwise it runs as the reduction that it means.
  bool is_gemm = false;
};

}  // namespace kiln::compile
