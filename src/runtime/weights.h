#pragma once

#include "base/task.h"
#include "runtime/session.h"

// How a session comes to own its weights. A second session that is made of the first one's program borrows them as
// its runs need them, so the first must live until the second has taken them all.
namespace kiln::runtime {

/// Loads the model with its data behind exec::Weights. Their files stay open until host::close_files.
onnx::Program load_program(onnx::ModelProto model, const onnx::LoadOptions& options);

/// Gives a session a copy of each weight that it has none of. What the host is to keep of an open file waits for
/// host::close_files, since it may not have arrived yet.
Task<> take_weights(Session::State& session);

/// As host::close_files.
void close_files(Session::State& session);

/// Answers an exec::WeightNeeded. The session keeps that weight on the host from then on. Since a run must repeat work
/// after each, others are fetched with it on the chance, twice as many each time, and stay for as long as `fetched`.
Task<> fetch_weight(Session::State& session, exec::WeightRef weight,
                    std::vector<std::shared_ptr<const std::byte>>& fetched);

}  // namespace kiln::runtime
