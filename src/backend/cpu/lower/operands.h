#pragma once

#include "backend/cpu/lower/builder.h"
#include "ir/expr/quantised.h"

// Finding out where the two sides of a sum can be read in place, and computing them where they cannot.
namespace kiln::cpu {

/// The term in place, if it is a float32 load that is contiguous along `levels.columns`, with or without padding.
std::optional<Operand> operand_in_place(Builder& builder, const Levels& levels, const Expr& term);

/// In place or computed. `levels.steps` are the taps.
Operand operand_of(Builder& builder, const Levels& levels, const Expr& term);

/// `levels.rows` are the steps of the sum.
Weights weights_of(Builder& builder, const Levels& levels, const Expr& term);

/// The two sides of a product of bytes. For both, `levels.steps` are the taps.
Operand byte_operand_of(Builder& builder, const Levels& levels, const Quantised& term);
Weights byte_weights_of(Builder& builder, const Levels& levels, const Quantised& term);

}  // namespace kiln::cpu
