#include <algorithm>
#include <cmath>

#include "advice.h"
#include "json.h"
#include "kiln/dry_device.h"
#include "kiln/host.h"
#include "setup.h"
#include "text.h"

namespace kiln::cli {
namespace {

/// Long enough that attention, strides and padding have something to do.
constexpr int64_t kLength = 64;
/// Of another size class.
constexpr int64_t kOtherLength = 96;

/// Outputs that are further apart are no longer the same answer, whatever the cause.
constexpr double kMostDrift = 0.2;

using Verdict = Answer::Verdict;

/// Prints each answer as it comes, since the last may take long.
class Answers {
 public:
  explicit Answers(bool as_json) : as_json_(as_json) {}

  void add(Answer answer) {
    if (!as_json_) {
      print(format("%-8s%s: ", name_of(answer.verdict), answer.question.c_str()) + answer.summary);
      for (const std::string& line : answer.details) print("          " + line);
    }
    all_.push_back(std::move(answer));
  }

  /// Gives the exit status.
  int finish() const {
    const bool passed = std::ranges::count(all_, Verdict::Failed, &Answer::verdict) == 0;
    if (as_json_) print_json(all_, passed);
    return passed ? 0 : 1;
  }

 private:
  bool as_json_;
  std::vector<Answer> all_;
};

/// A software adapter would take minutes over what the CPU back end does in seconds.
SessionOptions settings_for(Options options) {
  options.no_tuning = true;
  SessionOptions settings = session_options(options);
  if (options.names_backend || !settings.device || !settings.device->adapter().software ||
      options.backend != Backend::Gpu)
    return settings;
  options.backend = Backend::Cpu;
  return session_options(options);
}

Answer inputs_answer(const Session& session, const NamedTensors& inputs, const NamedTensors& given) {
  Answer answer{"runs", Verdict::Ok,
                given.size() < inputs.size() ? "on these inputs; see --input and --dim" : "on the given inputs"};
  // A language model has a hundred that are alike.
  std::vector<std::pair<std::string, Lines>> names_by_description;
  for (const ValueInfo& input : session.inputs()) {
    const Tensor& tensor = inputs.at(input.name);
    std::string text = type_text(tensor);
    if (text != to_string(input)) text += ", declared " + to_string(input);
    text += given.contains(input.name) ? ", given" : ", made up";
    if (tensor.shape().empty() && tensor.dtype() != DType::String) text += format(": %g", tensor.to_doubles().front());
    auto alike = std::ranges::find(names_by_description, text, &std::pair<std::string, Lines>::first);
    if (alike == names_by_description.end()) alike = names_by_description.insert(alike, {text, {}});
    alike->second.push_back('"' + input.name + '"');
  }
  for (const auto& [text, names] : names_by_description) answer.details.push_back(first_few(names) + ": " + text);
  return answer;
}

/// The weakest device that WebGPU allows. Without a GPU, a plan is made for one and not run; but where values decide
/// shapes or branches, the CPU back end has to stand in.
SessionOptions on_weakest_device(SessionOptions settings, const Report& report) {
  const DeviceOptions options{.default_limits = true, .tuning_store = ""};
  const host::DeviceInfo least{.adapter = "none",
                               .max_binding_bytes = 128 << 20,
                               .max_buffer_bytes = 256 << 20,
                               .max_bindings = 8,
                               .max_workgroup_bytes = 16 << 10};
  settings.fallbacks.clear();
  if (report.adapter) {
    settings.device = Device::open(options);
  } else if (report.backend == "cpu" && report.read_backs.empty()) {
    settings.backend = Backend::Gpu;
    settings.device = host::adopt(std::make_shared<host::DryDevice>(least), options);
  } else {
    settings.backend = Backend::Cpu;
    settings.device = host::adopt(host::open_cpu(), options);
  }
  return settings;
}

/// Inputs of other sizes, if the model accepts any.
std::optional<NamedTensors> other_inputs(const Session& session, const Trial& given, const NamedTensors& first) {
  // A model that has refused the first length would only be searched again.
  const auto has_length = [](const auto& named) { return std::ranges::count(named.second.shape(), kLength) > 0; };
  if (std::ranges::none_of(first, has_length)) return std::nullopt;
  try {
    NamedTensors inputs = first_inputs(session, with_accepted_sizes(session, given, kOtherLength));
    const auto shape = [](const auto& named) { return named.second.shape(); };
    if (!std::ranges::equal(inputs, first, {}, shape, shape)) return inputs;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): then there is nothing to say of other sizes
  }
  return std::nullopt;
}

void check_on_weakest_device(const std::string& model, const SessionOptions& settings, const NamedTensors& inputs,
                             const std::optional<NamedTensors>& others, Answers& answers) {
  Observation seen;
  try {
    const Session session = Session::from_file(model, settings);
    for (const auto& [name, output] : run_and_read(session, inputs)) seen.output_bytes[name] = output.byte_size();
    seen.report = session.report();
    if (others) session.run(*others);
    seen.recompiles = session.report().compilations > seen.report.compilations;
  } catch (const Error& error) {
    answers.add({"default limits", Verdict::Failed, error.what()});
    return;
  }
  const Report& report = seen.report;
  Answer limits{"default limits", Verdict::Ok, format("it fits WebGPU's, in %zu kernels", report.kernels.size())};
  if (!report.adapter)
    limits.details.emplace_back("The CPU back end stood in for a GPU, whose memory and speed will differ.");
  answers.add(limits);
  answers.add({"memory", Verdict::Ok,
               size_text(report.memory.peak) + " at most; weights take " + size_text(report.memory.weights) +
                   " and activations " + size_text(report.memory.activations)});
  Lines advice = advice_on(seen);
  if (advice.empty()) {
    answers.add({"speed", Verdict::Ok, "nothing in the export is known to slow it; `kiln profile` times each kernel"});
  } else {
    answers.add({"speed", Verdict::Warning, "this in the export costs time", std::move(advice)});
  }
}

Answer answer_from(const Comparison& comparison, const std::string& other) {
  Answer answer{
      "agrees", comparison.passed ? Verdict::Ok : Verdict::Failed,
      format("%s output is within %g of ", comparison.passed ? "every" : "not every", comparison.tolerance) + other};
  const auto described = [](const Verification::Output& output) {
    return '"' + output.name + "\": " + output.type + ": " +
           (std::isfinite(output.error) ? format("error %.2g", output.error)
                                        : "it differs in type, shape, NaNs or infinities");
  };
  // A language model has a hundred.
  constexpr size_t kListed = 5;
  std::vector<Verification::Output> worst = comparison.outputs;
  std::ranges::stable_sort(worst, std::greater(), &Verification::Output::error);
  worst.resize(std::min(worst.size(), kListed));
  for (const Verification::Output& output : worst) answer.details.push_back("output " + described(output));
  if (worst.size() < comparison.outputs.size())
    answer.details.push_back(format("%zu more outputs, which are no further off", comparison.outputs.size() - kListed));
  append(answer.details, oddity_lines(worst));
  if (const auto& first = comparison.difference) {
    answer.details.push_back("the first node that differs is " + first->op_type + ' ' + first->node +
                             ", at its result " + described(first->result));
    if (first->is_drift && worst.front().error < kMostDrift) {
      answer.verdict = Verdict::Warning;
      answer.details.emplace_back(
          "That node only adds to an error that has grown on the way. The model quantises its "
          "activations, so a last bit that differs turns into whole steps, in any runtime.");
    }
  }
  return answer;
}

bool differs_by_chance(const Comparison& comparison) {
  if (!comparison.difference) return false;
  const std::string& type = comparison.difference->op_type;
  return type.starts_with("Random") || type == "Bernoulli" || type == "Multinomial" || type == "Dropout";
}

Answer agreement(const Options& options, const SessionOptions& settings, const NamedTensors& inputs) {
  std::string reason = "onnxruntime is not at hand: the Python package's `kiln` uses it where it is installed";
  if (options.onnxruntime) {
    const OtherRuntime other = [&](const NamedTensors& given, const std::vector<std::string>& values) {
      return options.onnxruntime(options.model, given, values);
    };
    try {
      const Comparison comparison = compare(options.model, settings, inputs, other, options.tolerance);
      if (!differs_by_chance(comparison)) return answer_from(comparison, "onnxruntime's");
      reason = "onnxruntime draws other random numbers at " + comparison.difference->op_type + ' ' +
               comparison.difference->node;
    } catch (const Error& error) {
      reason = error.what();
    }
  }
  if (!options.json) print_error("comparing with the reference back end, which takes minutes for a large model");
  Answer answer =
      answer_from(compare(options.model, settings, inputs, {}, options.tolerance), "the reference back end's");
  answer.details.push_back(reason);
  return answer;
}

}  // namespace

int check(const Options& options) {
  const SessionOptions settings = settings_for(options);
  Answers answers(options.json);
  std::optional<Session> session;
  try {
    session = Session::from_file(options.model, settings);
  } catch (const Error& error) {
    answers.add({"loads", Verdict::Failed, error.what()});
    return answers.finish();
  }
  check_dimensions(options, session->inputs());
  const Trial given{.frames = {given_inputs(options, *session)}, .seed = options.seed};
  answers.add({"loads", Verdict::Ok, backend_line(session->report())});

  NamedTensors inputs;
  try {
    inputs = first_inputs(*session, with_accepted_sizes(*session, given, kLength));
    run_and_read(*session, inputs);
  } catch (const Error& error) {
    answers.add({"runs", Verdict::Failed, error.what()});
    return answers.finish();
  }
  answers.add(inputs_answer(*session, inputs, given.frames.front()));
  const SessionOptions weakest = on_weakest_device(settings, session->report());
  const std::optional<NamedTensors> others = other_inputs(*session, given, inputs);
  session.reset();

  check_on_weakest_device(options.model, weakest, inputs, others, answers);
  answers.add(agreement(options, settings, inputs));
  return answers.finish();
}

}  // namespace kiln::cli
