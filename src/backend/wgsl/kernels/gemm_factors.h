#pragma once

#include "backend/wgsl/kernels/product_walks.h"

namespace kiln::wgsl {

/// The hooks by which a Gemm loads its factors in its tile's arithmetic. Adds the fields that depend on them.
std::string factor_hooks(Module& module, const plan::Kernel& kernel, const ProductWalks& walks, Fields& fields);

}  // namespace kiln::wgsl
