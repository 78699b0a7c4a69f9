#include <CLI/CLI.hpp>

#include "commands.h"
#include "terminal.h"

namespace kiln::cli {
namespace {

template <class Enum>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Enum& value,
                        const std::map<std::string, Enum>& choices, const std::string& help) {
  const auto choose = [&value, choices](const std::string& name) { value = choices.at(name); };
  return command.add_option_function<std::string>(flag, choose, help)->check(CLI::IsMember(choices));
}

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

void add_session_flags(CLI::App& command, Options& options) {
  const auto choose = [&](const std::vector<std::string>& names) {
    for (const std::string& name : names)
      options.fallbacks.push_back(name == "gpu" ? Backend::Gpu : name == "cpu" ? Backend::Cpu : Backend::Reference);
    options.names_backend = true;
    options.backend = options.fallbacks.front();
    options.fallbacks.erase(options.fallbacks.begin());
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--backend", choose, "What runs the model; gpu by default. In a list, each is the fallback of the one before")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"gpu", "cpu", "reference"}));
  command
      .add_option("--threads", options.threads, "The most threads for the cpu back end; by default, one for each core")
      ->check(CLI::Range(1, 256));
  command.add_flag("--no-host", options.no_host, "Refuse a node that would have to run on the host");
  command.add_flag("--default-limits", options.device.default_limits, "Work within WebGPU's default limits");
  command.add_flag("--compatibility-limits", options.device.compatibility_limits, "Or those of its compatibility mode");
  command.add_option("--device-profile", options.device_profile, "The family of GPUs to compile for, such as adreno")
      ->envname("KILN_DEVICE_PROFILE");
  add_choice(command, "--precision", options.precision, {{"model", Precision::Model}, {"float16", Precision::Float16}},
             "With float16, products may round their float32 factors to it");
}

CLI::Option* add_pairs(CLI::App& command, const std::string& flag, std::vector<std::string>& pairs,
                       const std::string& form, const std::string& help) {
  return command.add_option(flag, pairs, help)->type_name(form)->allow_extra_args(false);
}

CLI::Option* add_colours(CLI::App& command, const std::string& flag, std::array<double, 3>& colours,
                         const std::string& help) {
  const auto set = [&colours, flag](const std::vector<double>& numbers) {
    if (numbers.size() != 1 && numbers.size() != colours.size()) {
      throw Error(format("%s: expected 1 or 3 numbers, got %zu", flag.c_str(), numbers.size()));
    }
    for (size_t i = 0; i < colours.size(); ++i) colours[i] = numbers[i % numbers.size()];
  };
  return command.add_option_function<std::vector<double>>(flag, set, help)->delimiter(',')->allow_extra_args(false);
}

void add_image_flags(CLI::App& command, ImageOptions& image) {
  using Fit = ImageOptions::Fit;
  using Order = ImageOptions::Order;
  using Layout = ImageOptions::Layout;
  for (CLI::Option* option :
       {add_choice(command, "--resize", image.fit,
                   {{"stretch", Fit::Stretch}, {"crop", Fit::Crop}, {"letterbox", Fit::Letterbox}},
                   "How an image gets the input's size"),
        command.add_option("--padding", image.padding, "The byte in a letterbox's bars"),
        command.add_option("--width", image.width, "To resize to, where the model leaves it open"),
        command.add_option("--height", image.height, "Likewise"),
        add_choice(command, "--channels", image.order, {{"rgb", Order::Rgb}, {"bgr", Order::Bgr}},
                   "The order of the input's channels"),
        add_choice(command, "--layout", image.layout, {{"nchw", Layout::ChannelsFirst}, {"nhwc", Layout::ChannelsLast}},
                   "The order of the input's axes, where its shape does not tell"),
        command.add_option("--scale", image.scale, "Multiplies values of 0 to 255; 1/255 by default for floats"),
        add_colours(command, "--mean", image.mean, "Then subtracted: one number, or one for each colour"),
        add_colours(command, "--deviation", image.deviation, "Then divided by: one number, or one for each colour")}) {
    option->group("Images");
  }
}

CLI::App& add_model_command(CLI::App& app, Options& options, const std::string& name, const std::string& help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("MODEL", options.model, "An .onnx file")->required();
  add_pairs(command, "-i,--input", options.inputs, "NAME=FILE",
            "An input, from a .npy, .pb, PNG or JPEG file; or a .npz file of several");
  add_pairs(command, "--dim", options.dimensions, "NAME=SIZE", "The size of a named dynamic dimension");
  add_session_flags(command, options);
  command.add_option("--tuning-store", options.device.tuning_store, "The file of what tuning has found")
      ->type_name("FILE");
  if (name != "bench") command.add_flag("--no-tuning", options.no_tuning, "Neither use nor add to that");
  if (name != "generate") add_image_flags(command, options.image);
  return command;
}

CLI::App& add_analysis_command(CLI::App& app, Options& options, const std::string& name, const std::string& help) {
  CLI::App& command = add_model_command(app, options, name, help);
  command.add_option("--seed", options.seed, "Seeds the inputs that are not given");
  command.add_flag("--json", options.json, "Print JSON");
  return command;
}

void add_trial_flags(CLI::App& command, Options& options, const std::string& runs_help) {
  command.add_option("--runs", options.runs, runs_help)->check(CLI::Range(1, 1'000'000));
  add_pairs(command, "--state", options.state, "OUTPUT=INPUT", "An output that is fed back to the next run");
}

void add_tolerance(CLI::App& command, Options& options) {
  command.add_option("--tolerance", options.tolerance, "The largest relative error that passes")
      ->check(CLI::NonNegativeNumber);
}

void add_generation_flags(CLI::App& command, Options& options) {
  const auto add_tokens = [&](const std::string& flag, std::vector<int64_t>& tokens, const std::string& help) {
    return command.add_option(flag, tokens, help)->type_name("IDS")->delimiter(',')->allow_extra_args(false);
  };
  DecoderOptions& decoder = options.decoder;
  GenerateOptions& generation = options.generation;
  Sampling& sampling = generation.sampling;
  add_tokens("--prompt", options.prompt, "Token ids, with commas between them")->required();
  add_tokens("--stop", generation.stop_tokens, "The tokens that end the text");
  command.add_option("--max-tokens", generation.max_tokens, "The most tokens to generate; 128 by default");
  command.add_option("--encoder", decoder.encoder, "The model that takes the inputs, as in Whisper and T5");
  command.add_option("--embeddings", decoder.embeddings, "The model that makes inputs_embeds of tokens");
  command.add_option("--context-length", decoder.context_length, "The most tokens in all");
  add_choice(command, "--kv-cache", decoder.kv_cache, {{"model", KvCache::Model}, {"int8", KvCache::Int8}},
             "The type of the cached keys and values");
  command.add_option("--speculate", generation.speculate, "The most tokens to draft from earlier ones");
  command.add_flag("--json", options.json, "Print JSON");
  const auto add_biases = [&sampling](const std::vector<std::pair<int64_t, double>>& biases) {
    sampling.logit_bias.insert(biases.begin(), biases.end());
  };
  for (CLI::Option* option :
       {command.add_option("--temperature", sampling.temperature, "With 0, the default, the likeliest token is taken"),
        command.add_option("--top-k", sampling.top_k, "Draw from this many of the likeliest"),
        command.add_option("--top-p", sampling.top_p, "Or from the fewest that have this probability"),
        command.add_option("--min-p", sampling.min_p, "Or from those with this share of the best one's"),
        command.add_option("--repetition-penalty", sampling.repetition_penalty, "Divides the logits of earlier tokens"),
        command.add_option("--presence-penalty", sampling.presence_penalty, "Taken from those of generated tokens"),
        command.add_option("--frequency-penalty", sampling.frequency_penalty, "Likewise, for each time"),
        command
            .add_option_function<std::vector<std::pair<int64_t, double>>>("--logit-bias", add_biases,
                                                                          "Added to a logit")
            ->type_name("ID=BIAS")
            ->delimiter('='),
        command.add_option("--seed", sampling.seed, "Makes the draws repeatable"),
        command.add_option("--logprobs", sampling.logprobs,
                           "Also print log-probabilities, with this many of the best")}) {
    option->group("Sampling");
  }
}

int dispatch(std::vector<std::string>& arguments, Options options) {
  CLI::App app("Runs ONNX models on any GPU through WebGPU.", "kiln");
  app.set_version_flag("--version", KILN_VERSION);
  app.require_subcommand(1);
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return escaped(error.what()) + "\nRun with --help for more information.\n";
  });

  CLI::App& check_command =
      add_analysis_command(app, options, "check", "Say whether an export runs, is right and fits");
  add_tolerance(check_command, options);

  CLI::App& run_command = add_model_command(app, options, "run", "Run a model on inputs from files");
  add_pairs(run_command, "-o,--output", options.outputs, "NAME=FILE", "Write an output to a .npy or .png file");
  run_command.add_option("--seed", options.session_seed, "Makes the model's random numbers repeatable");
  run_command.add_option("--output-dir", options.output_folder, "Write every output to this folder, as NAME.npy");

  CLI::App& generate_command = add_model_command(app, options, "generate", "Continue a prompt with a language model");
  add_generation_flags(generate_command, options);

  CLI::App& test_command = *app.add_subcommand("test", "Check cases in the layout of ONNX's backend tests");
  test_command.add_option("DIR", options.folders, "A case, or a folder of cases")->required();
  add_session_flags(test_command, options);
  test_command.add_option("--binding-limit", options.device.binding_limit, "Split tensors larger than this many bytes");
  test_command.add_flag("--low-thresholds", options.device.low_thresholds, "Compile small tensors as large ones");
  test_command.add_option("--schedule", options.device.schedule, "Give each kernel this candidate of tuning");
  test_command.add_flag("--poison", options.device.poison_buffers, "Fill GPU buffers with NaN before each use");
  test_command.add_flag("--verify-passes", options.device.verify_passes, "Check what each pass of the compiler makes");

  CLI::App& inspect_command = add_analysis_command(app, options, "inspect", "Show what a model compiles to");
  inspect_command.add_flag("--plan", options.plan, "Also print the plan");
  inspect_command
      .add_option("--after", options.device.dump_after, "Print only what the compiler has made after this pass")
      ->type_name("PASS")
      ->excludes("--plan", "--json");
  inspect_command.add_option("--wgsl", options.wgsl_folder, "Write each pipeline's shader to this folder");

  CLI::App& verify_command = add_analysis_command(app, options, "verify", "Compare the GPU's outputs with the CPU's");
  add_trial_flags(verify_command, options, "How many frames to compare; 3 by default");
  add_tolerance(verify_command, options);

  CLI::App& profile_command = add_analysis_command(app, options, "profile", "Measure each kernel's time on the GPU");
  add_trial_flags(profile_command, options, "How many runs to time; 20 by default");
  profile_command.add_option("--trace", options.trace, "Write a Chrome trace, for Perfetto, to this file");

  CLI::App& bench_command = add_analysis_command(app, options, "bench", "Time loading, the first run and steady runs");
  add_trial_flags(bench_command, options, "How many steady runs to time; 20 by default");
  add_tolerance(bench_command, options);
  add_pairs(bench_command, "-o,--output", options.outputs, "NAME=FILE", "Also time writing an output to this file");
  bench_command.add_flag("--no-check", options.no_check, "Do not compare the outputs with the CPU's");
  bench_command.add_flag("--tuned", options.tuned, "Use what tuning has found");

  CLI::App& tune_command =
      add_analysis_command(app, options, "tune", "Find faster schedules on this GPU, and store them");
  tune_command.add_option("--budget", options.budget_seconds, "How long to measure; 10 by default")
      ->type_name("SECONDS")
      ->check(CLI::NonNegativeNumber);

  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  options.no_tuning = options.no_tuning || test_command;
  const std::map<const CLI::App*, int (*)(const Options&)> commands{
      {&check_command, check},     {&run_command, run},         {&generate_command, generate_tokens},
      {&test_command, test},       {&inspect_command, inspect}, {&verify_command, verify},
      {&profile_command, profile}, {&bench_command, bench},     {&tune_command, tune}};
  const auto command = commands.at(app.get_subcommands().front());
  try {
    return command(options);
  } catch (const NoGpuError&) {
    if (options.names_backend) throw;
    print_error("no GPU was found, so the CPU back end is used");
    options.backend = Backend::Cpu;
    return command(options);
  }
}

}  // namespace

int run_command(std::vector<std::string> arguments, const OnnxRuntime& onnxruntime) {
  try {
    return dispatch(arguments, {.onnxruntime = onnxruntime});
  } catch (const std::exception& error) {
    print_error(error.what());
    return kFailure;
  }
}

}  // namespace kiln::cli
