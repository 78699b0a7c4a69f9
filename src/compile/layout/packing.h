#pragma once

#include "compile/compilation.h"

namespace kiln::compile {

/// The weights of one contraction, or of several side by side, as formulas over the same Vars.
struct Weights {
  Exprs formulas;
  /// Where each formula's columns end.
  Exprs ends;
  Expr column;
  /// The other Vars, in the order in which the contraction steps through them.
  Exprs outer;
  int origin = -1;
  /// Whether to cut the columns into panels of kPanelColumns.
  bool in_panels = false;
  /// If defined, the panels hold signed bytes, with kQuadSteps neighbours along this Var together.
  Expr quad_axis;
};

/// One formula for all the weights, over new tensors in which columns are contiguous. Quantised numbers keep their
/// width. Undefined if the formulas are not alike, or if they would read a weight beside a copy of it.
Expr pack(Compilation& compilation, const UseAnalysis& analysis, const Weights& weights);

}  // namespace kiln::compile
