#pragma once

#include <string>
#include <vector>

#include "kiln/exports.h"
#include "kiln/generate.h"

namespace kiln::cli {

/// As OtherRuntime, for the model at a path. Throws an Error where it cannot run that.
using OnnxRuntime = std::function<NamedTensors(const std::string& model, const NamedTensors& inputs,
                                               const std::vector<std::string>& values)>;

/// The command line, as parsed. Each command reads the members that its flags set.
struct Options {
  std::string model;
  std::vector<std::string> folders;

  /// Null where it is not at hand.
  OnnxRuntime onnxruntime;

  bool names_backend = false;
  Backend backend = Backend::Gpu;
  std::vector<Backend> fallbacks;
  DeviceOptions device;
  int threads = 0;
  std::string device_profile;
  Precision precision = Precision::Model;
  bool no_host = false;
  bool no_tuning = false;
  /// Each as NAME=SIZE.
  std::vector<std::string> dimensions;
  /// Each as NAME=FILE.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string output_folder;
  ImageOptions image;
  /// Each as OUTPUT=INPUT.
  std::vector<std::string> state;
  unsigned seed = 0;
  /// For the model's own random numbers.
  std::optional<unsigned> session_seed;
  std::optional<double> tolerance;

  bool json = false;
  bool plan = false;
  std::string wgsl_folder;
  std::string trace;
  std::optional<int> runs;
  bool no_check = false;
  bool tuned = false;
  double budget_seconds = TuneOptions().budget_ms / 1000;

  /// All but their sessions' options and their functions.
  DecoderOptions decoder;
  GenerateOptions generation;
  std::vector<std::int64_t> prompt;
};

/// The whole command, with the arguments after its name. Gives the exit status.
int run_command(std::vector<std::string> arguments, const OnnxRuntime& onnxruntime = {});

// Each returns the exit status, or throws.
int check(const Options& options);
int run(const Options& options);
int test(const Options& options);
int inspect(const Options& options);
int verify(const Options& options);
int profile(const Options& options);
int bench(const Options& options);
int generate_tokens(const Options& options);
int tune(const Options& options);

}  // namespace kiln::cli
