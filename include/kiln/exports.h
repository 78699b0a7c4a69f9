#pragma once

#include "kiln/kiln.h"

// For those who export a model: inputs that it accepts, and whether Kiln agrees with another runtime on them.
namespace kiln {

/// The trial with seeded tensors in its frames for each input that they leave out and whose sizes the model leaves
/// open. It runs the session until the model accepts the sizes, starting from 1 for a batch and `length` for the
/// others, and going by the errors. A lone integer gets the value that the model compares it with, and a mask is all
/// ones. Throws the error of the sizes that got furthest, if none are accepted.
Trial with_accepted_sizes(const Session& session, Trial trial, std::int64_t length = 1);

/// A trial's first frame, with the inputs that it leaves out seeded.
NamedTensors first_inputs(const Session& session, const Trial& trial);

/// Runs a model elsewhere, and gives the values of these names in its main graph. It leaves out what is no tensor.
using OtherRuntime = std::function<NamedTensors(const NamedTensors& inputs, const std::vector<std::string>& values)>;

struct Comparison {
  /// The first node with a result that differs.
  struct Difference {
    std::string op_type;
    std::string node;
    Verification::Output result;
    /// Whether the node only adds to an error that has grown since the model rounded computed values to integers.
    bool is_drift = false;
  };

  bool passed = true;
  double tolerance = 0;
  std::vector<Verification::Output> outputs;
  std::optional<Difference> difference;
};

/// Runs the model at `path` in Kiln and in `other`, and bisects it where they differ. Without `other`, that is the
/// reference back end. The tolerance is as in Trial.
Comparison compare(const std::string& path, const SessionOptions& options, const NamedTensors& inputs,
                   const OtherRuntime& other = {}, std::optional<double> tolerance = {});

}  // namespace kiln
