#pragma once

#include "base/task.h"
#include "kiln/host.h"
#include "onnx/read/model.h"

namespace kiln::api {

/// Called for each back end that is tried.
using ModelReader = std::function<onnx::ModelProto()>;

ModelReader reader_of(std::shared_ptr<const Source> model, const SessionOptions& options);
ModelReader reader_of(const host::Operator& model);

/// Loads a model on the first of the options' back ends that opens, compiles it and passes its verification. The
/// model's files stay open until host::close_files.
Task<Session> load(ModelReader read, SessionOptions options, host::OpenGpu open_gpu);

}  // namespace kiln::api
