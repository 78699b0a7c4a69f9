#pragma once

#include "checks/runs.h"
#include "onnx/lower/program.h"

// Comparing a session's results with the CPU's. All tensors here are on the host.
namespace kiln::checks {

/// A new session of a program, on the CPU back end or the reference.
Session cpu_session(onnx::Program program, Backend backend);

/// Compares a session's runs with the CPU back end, and has the reference evaluator settle a disagreement. A session
/// that is itself on the CPU is compared with the reference alone.
class Judge {
 public:
  /// `program` is the session's, with the outputs that its runs give.
  Judge(Session session, onnx::Program program) : session_(std::move(session)), program_(std::move(program)) {}

  const onnx::Program& program() const { return program_; }
  /// Adds a run to the verification. It had `frame`, counted from 0, as its seed.
  Task<> check(const Trial& trial, int frame, const Tensors& inputs, const Tensors& actual, Verification& verification);
  /// The faster of the two that is known to be right about the run that failed.
  Backend trusted() const { return trusted_; }

 private:
  const Session& session_on(Backend backend);

  Session session_;
  onnx::Program program_;
  std::optional<Session> cpu_;
  std::optional<Session> reference_;
  Backend trusted_ = Backend::Reference;
};

/// As "float32[1,3]".
std::string type_of(const Tensor& tensor);

/// As Verification::Output::error.
double error_of(const Tensor& expected, const Tensor& actual);

/// As Trial::tolerance by default, for the session's latest run.
double usual_tolerance(const Session& session);

/// Adds an output's NaNs and infinities, and whether it is constant.
void note_oddities(const onnx::LiveTensor& tensor, Verification::Output& output);

/// Whether every output is within the tolerance.
bool agree(const Tensors& expected, const Tensors& actual, double tolerance);

std::string summary_of(const Verification& verification);

}  // namespace kiln::checks
