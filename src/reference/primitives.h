#pragma once

#include "ir/graph/graph.h"
#include "reference/strip_evaluator.h"

namespace kiln::reference {

Ints sizes_of(const graph::Shape& shape, std::span<const int64_t> symbols);
int64_t count_of(const Ints& dims);

/// The elements of a Map, Reduce, Scan, Scatter, Sort or Suppress, written as `stored`.
Bytes compute(const graph::Definition& definition, DType stored, const Arrays& arrays,
              std::span<const int64_t> symbols);

/// Those of a Concat. Its expansion would evaluate every part at each point.
Bytes concatenate(const graph::Definition& definition, DType stored, const Arrays& arrays,
                  std::span<const int64_t> symbols);

}  // namespace kiln::reference
