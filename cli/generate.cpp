#include <cstdio>

#include "json.h"
#include "setup.h"
#include "terminal.h"
#include "timing.h"

namespace kiln::cli {

int generate_tokens(const Options& options) {
  constexpr int64_t kDefaultTokens = 128;
  DecoderOptions settings = options.decoder;
  settings.session = session_options(options);
  const Decoder decoder = Decoder::from_file(options.model, settings);
  const Conversation conversation = decoder.conversation(given_inputs(options, decoder.inputs()));
  GenerateOptions generation = options.generation;
  generation.max_tokens = generation.max_tokens.value_or(kDefaultTokens);
  if (options.json) {
    print_json(conversation.generate(options.prompt, generation), generation.sampling.logprobs.has_value());
    return 0;
  }

  print(backend_line(decoder.session().report()));
  Stopwatch stopwatch;
  std::optional<double> first_ms;
  generation.on_token = [&](const Token& token) {
    if (!first_ms) first_ms = stopwatch.lap();
    std::string line = std::to_string(token.id);
    if (generation.sampling.logprobs) line += format(" (%.4f)", token.logprob);
    for (const auto& [id, logprob] : token.top) line += format("  %s: %.4f", std::to_string(id).c_str(), logprob);
    print(line);
    std::fflush(stdout);
    return true;
  };
  const size_t count = conversation.generate(options.prompt, generation).size();
  if (count > 1)
    print(format("first token: %.1f ms; each further one: %.2f ms", *first_ms,
                 stopwatch.lap() / static_cast<double>(count - 1)));
  return 0;
}

}  // namespace kiln::cli
