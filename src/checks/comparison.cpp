#include "checks/comparison.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "runtime/transfer.h"

namespace kiln::checks {
namespace {

// Rounding in a deep network stays below these, and a wrong kernel is off by far more.
constexpr double kTolerance = 0.003;
constexpr double kNarrowTolerance = 0.02;
/// Values smaller than this are taken for what cancellation has left, and are not held to a relative error.
constexpr double kNoiseFloor = 1e-4;

double element(const onnx::LiveTensor& tensor, int64_t position) {
  const Scalar value = read_element(tensor.dtype, tensor.host.get(), position);
  return is_float(tensor.dtype) ? value.real : static_cast<double>(value.integer);
}

double relative_distance(const onnx::LiveTensor& expected, const onnx::LiveTensor& actual, int64_t count) {
  double distance = 0;
  double norm = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double wanted = element(expected, i);
    const double given = element(actual, i);
    if (std::isfinite(wanted) && std::isfinite(given)) {
      distance += (given - wanted) * (given - wanted);
      norm += wanted * wanted;
    } else if (wanted != given && !(std::isnan(wanted) && std::isnan(given))) {
      return INFINITY;
    }
  }
  return std::sqrt(distance / std::max(norm, kNoiseFloor * kNoiseFloor * static_cast<double>(count)));
}

bool holds_narrow_results(const Session& session) {
  for (const runtime::SegmentRef& segment : Access::state(session).latest) {
    if (!segment->executable) continue;
    const auto is_on_halves = [](const plan::Kernel& kernel) {
      return kernel.tile.arithmetic == Arithmetic::Halves || kernel.tile.matrices.side > 0;
    };
    if (std::ranges::any_of(segment->executable->plan().kernels, is_on_halves)) return true;
    for (const plan::Buffer& buffer : segment->executable->plan().buffers) {
      const bool is_exact = buffer.role == plan::Role::Input || buffer.role == plan::Role::Weight;
      if (!is_exact && buffer.dtype != DType::Bool && bits_of(buffer.dtype) <= 16) return true;
    }
  }
  return false;
}

std::string cause_of(const Verification::Divergence& divergence) {
  const std::string node =
      cat(divergence.node, " (", join(divergence.inputs, ", "), " -> ", join(divergence.outputs, ", "), ')');
  switch (divergence.cause) {
    case Verification::Cause::WrongKernel:
      return cat("the first node that diverges is ", node, ": its kernel is wrong on this device");
    case Verification::Cause::Float16Overflow:
      return cat("the result of ", node, " overflows float16: keep that part of the model in float32");
    default:
      return "a new session gets the same frames right, so the fault depends on this session's history or comes and "
             "goes";
  }
}

void compare_frame(const onnx::Program& program, int frame, const Tensors& expected, const Tensors& actual,
                   Verification& verification) {
  verification.outputs.resize(actual.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    Verification::Output& output = verification.outputs[i];
    const double error = error_of(expected[i], actual[i]);
    if (verification.frames == 0 || error > output.error) {
      output.name = program.outputs[i].name;
      output.type = type_of(actual[i]);
      output.frame = frame;
      output.error = error;
    }
    note_oddities(live_of(actual[i]), output);
    verification.passed = verification.passed && error <= verification.tolerance;
  }
  ++verification.frames;
}

}  // namespace

Session cpu_session(onnx::Program program, Backend backend) {
  return Access::make<Session>(std::move(program), SessionOptions{.backend = backend});
}

std::string type_of(const Tensor& tensor) { return cat(tensor.dtype(), tensor.shape()); }

double error_of(const Tensor& expected, const Tensor& actual) {
  const DType dtype = expected.dtype();
  if (dtype != actual.dtype() || expected.shape() != actual.shape()) return INFINITY;
  const onnx::LiveTensor wanted = live_of(expected);
  const onnx::LiveTensor given = live_of(actual);
  const int64_t count = runtime::element_count(wanted);
  if (count == 0) return 0;
  if (is_float(dtype) || (is_integer(dtype) && bits_of(dtype) <= 8)) return relative_distance(wanted, given, count);
  const auto at = [&](const onnx::LiveTensor& tensor, int64_t i) {
    return read_element(dtype, tensor.host.get(), i).integer;
  };
  double differing = 0;
  for (int64_t i = 0; i < count; ++i) differing += at(wanted, i) == at(given, i) ? 0 : 1;
  return differing / static_cast<double>(count);
}

double usual_tolerance(const Session& session) { return holds_narrow_results(session) ? kNarrowTolerance : kTolerance; }

void note_oddities(const onnx::LiveTensor& tensor, Verification::Output& output) {
  const int64_t count = runtime::element_count(tensor);
  int64_t nans = 0;
  int64_t infinities = 0;
  bool constant = count > 1;
  for (int64_t i = 0; i < count; ++i) {
    const double value = element(tensor, i);
    nans += std::isnan(value) ? 1 : 0;
    infinities += std::isinf(value) ? 1 : 0;
    constant = constant && value == element(tensor, 0);
  }
  output.nans = std::max(output.nans, nans);
  output.infinities = std::max(output.infinities, infinities);
  output.constant = output.constant || constant;
}

bool agree(const Tensors& expected, const Tensors& actual, double tolerance) {
  return std::ranges::equal(expected, actual,
                            [&](const Tensor& a, const Tensor& b) { return error_of(a, b) <= tolerance; });
}

Task<> Judge::check(const Trial& trial, int frame, const Tensors& inputs, const Tensors& actual,
                    Verification& verification) {
  const double usual = usual_tolerance(session_);
  const double tolerance = verification.tolerance = std::max(verification.tolerance, trial.tolerance.value_or(usual));
  const bool is_on_cpu = Access::state(session_).backend() == Backend::Cpu;
  Tensors expected = co_await run_and_read(session_on(is_on_cpu ? Backend::Reference : Backend::Cpu), inputs, frame);
  if (!is_on_cpu && !agree(expected, actual, tolerance)) {
    Tensors exact = co_await run_and_read(session_on(Backend::Reference), inputs, frame);
    trusted_ = agree(exact, expected, tolerance / 2) ? Backend::Cpu : Backend::Reference;
    expected.swap(exact);
  }
  compare_frame(program_, frame + 1, expected, actual, verification);
}

const Session& Judge::session_on(Backend backend) {
  std::optional<Session>& session = backend == Backend::Cpu ? cpu_ : reference_;
  if (!session) session = cpu_session(program_, backend);
  return *session;
}

std::string summary_of(const Verification& verification) {
  if (verification.passed) {
    return cat("every output is within ", verification.tolerance, " of the CPU's in ", verification.frames,
               verification.frames == 1 ? " frame" : " frames");
  }
  const Verification::Output& worst =
      *std::max_element(verification.outputs.begin(), verification.outputs.end(),
                        [](const Verification::Output& a, const Verification::Output& b) { return a.error < b.error; });
  std::string summary = cat("in frame ", worst.frame, ", output \"", worst.name, "\" ");
  if (std::isfinite(worst.error)) {
    const double unit = std::pow(10, std::floor(std::log10(worst.error)) - 2);
    summary +=
        cat("is off by ", std::round(worst.error / unit) * unit, " where ", verification.tolerance, " is allowed");
  } else {
    summary += "differs from the CPU's in its shape, NaNs or infinities";
  }
  return verification.divergence ? cat(summary, "; ", cause_of(*verification.divergence)) : summary;
}

}  // namespace kiln::checks
