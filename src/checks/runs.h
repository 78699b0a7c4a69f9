#pragma once

#include "runtime/run.h"

// The runs and reads that checks are made of.
namespace kiln::checks {

using runtime::Access;
using runtime::live_of;
using Tensors = std::vector<Tensor>;

/// A new session of `program` that compiles as this one does, and borrows its weights.
Session twin_of(const Session::State& session, const onnx::Program& program);

/// The outputs may still be on their way.
Task<Tensors> run(const Session& session, const Tensors& inputs, uint32_t seed,
                  const runtime::OutputChoice& outputs = {});

/// Gives copies on the host alone, and leaves the tensors as they are.
Task<Tensors> read(const Tensors& tensors);

Task<Tensors> run_and_read(const Session& session, const Tensors& inputs, uint32_t seed);

}  // namespace kiln::checks
