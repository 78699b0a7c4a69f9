#pragma once

#include "compile/compilation.h"

namespace kiln::compile {

// An Attention's extents are the keys and the head size. Its body has the terms of plan::AttentionTerm, and then
// whether a row gives zeros if it sees no key, and if it has a NaN. Last comes the logit of its sink, if it has one.
constexpr int kHidesEmpty = 4;
constexpr int kHidesNan = 5;
constexpr int kSink = 6;

/// The axis that only the values depend on.
inline int channel_axis(const Definition& attention) {
  const Exprs& body = attention.body;
  const uint64_t in_weights = body[plan::kQuery]->vars | body[plan::kKey]->vars | body[plan::kLogit]->vars;
  int axis = static_cast<int>(attention.shape.size()) - 1;
  while (axis > 0 && (((body[plan::kValue]->vars & ~in_weights) >> axis) & 1) == 0) --axis;
  return axis;
}

}  // namespace kiln::compile
