#pragma once

#include "ir/plan/kernel.h"

namespace kiln::plan {

/// The first and last key that causal and sliding-window masks leave to a query.
struct VisibleKeys {
  Expr first;
  Expr last;
};

/// For the loop of an Attention.
VisibleKeys visible_keys(const Loop& loop);

/// The most by which a logit changes with its score, where the host can tell. Otherwise undefined.
Expr scale_of_scores(const Expr& logit);

}  // namespace kiln::plan
