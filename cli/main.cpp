#include <CLI/CLI.hpp>

#include "commands.h"
#include "terminal.h"

namespace kiln::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

void add_session_flags(CLI::App& command, Options& options) {
  command
      .add_option_function<std::string>(
          "--backend",
          [&](const std::string& name) { options.backend = name == "gpu" ? Backend::Gpu : Backend::Reference; },
          "What runs the model; gpu by default")
      ->check(CLI::IsMember({"gpu", "reference"}));
  command.add_flag("--no-host", options.no_host, "Refuse a node that would have to run on the host");
  command.add_flag("--default-limits", options.device.default_limits, "Work within WebGPU's default limits");
}

CLI::Option* add_pairs(CLI::App& command, const std::string& flag, std::vector<std::string>& pairs,
                       const std::string& form, const std::string& help) {
  return command.add_option(flag, pairs, help)->type_name(form)->allow_extra_args(false);
}

CLI::App& add_model_command(CLI::App& app, Options& options, const std::string& name, const std::string& help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("MODEL", options.model, "An .onnx file")->required();
  add_pairs(command, "-i,--input", options.inputs, "NAME=FILE", "An input, from a .npy or .pb file");
  add_pairs(command, "--dim", options.dimensions, "NAME=SIZE", "The size of a named dynamic dimension");
  add_session_flags(command, options);
  return command;
}

CLI::App& add_analysis_command(CLI::App& app, Options& options, const std::string& name, const std::string& help) {
  CLI::App& command = add_model_command(app, options, name, help);
  command.add_option("--seed", options.seed, "Seeds the inputs that are not given");
  command.add_flag("--json", options.json, "Print JSON");
  return command;
}

void add_runs(CLI::App& command, Options& options) {
  command.add_option("--runs", options.runs, "How many runs to time")
      ->check(CLI::Range(1, 1'000'000))
      ->capture_default_str();
}

int dispatch(int argc, char** argv) {
  CLI::App app("Runs ONNX models on any GPU through WebGPU.", "kiln");
  app.set_version_flag("--version", KILN_VERSION);
  app.require_subcommand(1);
  Options options;

  CLI::App& run_command = add_model_command(app, options, "run", "Run a model on inputs from files");
  add_pairs(run_command, "-o,--output", options.outputs, "NAME=FILE", "Write an output to a .npy or .png file");
  run_command.add_option("--output-dir", options.output_folder, "Write every output to this folder, as NAME.npy");

  CLI::App& test_command = *app.add_subcommand("test", "Check cases in the layout of ONNX's backend tests");
  test_command.add_option("DIR", options.folders, "A case, or a folder of cases")->required();
  add_session_flags(test_command, options);
  test_command.add_flag("--poison", options.device.poison_buffers, "Fill GPU buffers with NaN before each use");

  CLI::App& inspect_command = add_analysis_command(app, options, "inspect", "Show what a model compiles to");
  inspect_command.add_flag("--plan", options.plan, "Also print the plan");
  inspect_command.add_option("--wgsl", options.wgsl_folder, "Write each pipeline's shader to this folder");

  CLI::App& profile_command = add_analysis_command(app, options, "profile", "Measure each kernel's time on the GPU");
  add_runs(profile_command, options);
  profile_command.add_option("--trace", options.trace, "Write a Chrome trace, for Perfetto, to this file");

  CLI::App& bench_command = add_analysis_command(app, options, "bench", "Time loading, the first run and steady runs");
  add_runs(bench_command, options);
  bench_command.add_flag("--no-check", options.no_check, "Do not compare the outputs with the reference back end");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (run_command) return run(options);
  if (test_command) return test(options);
  if (inspect_command) return inspect(options);
  if (profile_command) return profile(options);
  return bench(options);
}

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
  try {
    return kiln::cli::dispatch(argc, argv);
  } catch (const std::exception& error) {
    kiln::cli::print_error(error.what());
    return kiln::cli::kFailure;
  }
}
