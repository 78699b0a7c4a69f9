#include <nanobind/stl/filesystem.h>

#include "bindings.h"
#include "kiln/generate.h"

namespace kiln::python {
namespace {

using namespace nb::literals;
using Tokens = std::vector<int64_t>;
using Path = std::filesystem::path;

Decoder load(const Path& path, const SessionOptions& options, const std::optional<Path>& encoder,
             const std::optional<Path>& embeddings, std::optional<int64_t> context_length, bool has_int8_cache) {
  return Decoder::from_file(path, {options, encoder.value_or(Path()), embeddings.value_or(Path()), context_length,
                                   has_int8_cache ? KvCache::Int8 : KvCache::Model});
}

std::vector<Token> generate(const Conversation& conversation, Tokens prompt, std::optional<int64_t> max_tokens,
                            Tokens stop_tokens, double temperature, int64_t top_k, double top_p, double min_p,
                            double repetition_penalty, double presence_penalty, double frequency_penalty,
                            std::map<int64_t, double> logit_bias, std::optional<uint32_t> seed,
                            std::optional<int64_t> logprobs, int64_t speculate,
                            const std::optional<std::function<std::optional<bool>(Token)>>& on_token,
                            const std::optional<std::function<std::vector<uint32_t>()>>& allowed) {
  GenerateOptions options{.sampling = {.repetition_penalty = repetition_penalty,
                                       .presence_penalty = presence_penalty,
                                       .frequency_penalty = frequency_penalty,
                                       .logit_bias = std::move(logit_bias),
                                       .temperature = temperature,
                                       .top_k = top_k,
                                       .top_p = top_p,
                                       .min_p = min_p,
                                       .seed = seed,
                                       .logprobs = logprobs},
                          .max_tokens = max_tokens,
                          .stop_tokens = std::move(stop_tokens),
                          .speculate = speculate,
                          .allowed = allowed.value_or(nullptr),
                          .is_aborted = hearing_signals()};
  if (on_token) options.on_token = [&](const Token& token) { return (*on_token)(token).value_or(true); };
  return conversation.generate(std::move(prompt), options);
}

}  // namespace

void bind_generation(nb::module_& module) {
  nb::class_<Token>(module, "Token", "A generated token.")
      .def_ro("id", &Token::id)
      .def_ro("logprob", &Token::logprob, "Under the model's own distribution, where `logprobs` was given.")
      .def_ro("top", &Token::top, "The likeliest tokens, with their log-probabilities.")
      .def("__index__", [](const Token& token) { return token.id; })
      .def("__repr__", [](const Token& token) { return "Token(" + std::to_string(token.id) + ')'; });

  nb::class_<Conversation>(module, "Conversation", "A sequence of tokens, and the model's cache of it.")
      .def("generate", generate, "prompt"_a, nb::kw_only(), "max_tokens"_a = nb::none(), "stop_tokens"_a = Tokens(),
           "temperature"_a = 0.0, "top_k"_a = 0, "top_p"_a = 1.0, "min_p"_a = 0.0, "repetition_penalty"_a = 1.0,
           "presence_penalty"_a = 0.0, "frequency_penalty"_a = 0.0, "logit_bias"_a = std::map<int64_t, double>(),
           "seed"_a = nb::none(), "logprobs"_a = nb::none(), "speculate"_a = 0, "on_token"_a = nb::none(),
           "allowed"_a = nb::none(), WithoutGil(),
           "`prompt` is the whole sequence. Where `on_token` returns False, that token is the last.")
      .def_prop_ro("tokens", &Conversation::tokens, "The latest prompt, and the tokens that followed it.", WithoutGil())
      .def_prop_ro("reused", &Conversation::reused, "How many of the latest prompt's tokens were in the cache.",
                   WithoutGil())
      .def("rewind", &Conversation::rewind, "length"_a, "Keeps the first `length` tokens.", WithoutGil())
      .def("fork", &Conversation::fork, "A conversation that goes its own way from here.", WithoutGil());

  nb::class_<Decoder>(module, "Decoder")
      .def_static("from_file", load, "path"_a, "options"_a, "encoder"_a.none(), "embeddings"_a.none(),
                  "context_length"_a.none(), "has_int8_cache"_a, WithoutGil())
      .def_prop_ro("inputs", &Decoder::inputs)
      .def_prop_ro("session", &Decoder::session)
      .def_prop_ro("context_length", &Decoder::context_length)
      .def("conversation", &Decoder::conversation, "inputs"_a, WithoutGil());
}

}  // namespace kiln::python
