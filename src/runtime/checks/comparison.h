#pragma once

#include "onnx/program.h"
#include "runtime/checks/script.h"

// Comparing a session's results with the CPU's. All tensors here are on the host.
namespace kiln::runtime {

/// The session that others are compared with.
Session cpu_session(onnx::Program program);

/// As "float32[1,3]".
std::string type_of(const Tensor& tensor);

/// As Verification::Output::error.
double error_of(const Tensor& expected, const Tensor& actual);

/// Adds one frame to a verification: its tolerance, its outputs and whether it has passed.
void compare_frame(const Session& session, const Trial& trial, int frame, const Tensors& expected,
                   const Tensors& actual, Verification& verification);

std::string summary_of(const Verification& verification);

}  // namespace kiln::runtime
