#pragma once

#include "kiln/kiln.h"

// Generating tokens with a language model. Decoder and Conversation are handles, as Session is.
namespace kiln {

enum class KvCache : std::uint8_t {
  Model,  ///< Keys and values have the model's own type.
  Int8,   ///< They are bytes, with a scale for each head and position.
};

struct DecoderOptions {
  /// For all the files. A decoder takes no `state` or `images`.
  SessionOptions session;
  /// The path of the encoder whose outputs the decoder attends to, as in Whisper and T5.
  std::string encoder;
  /// The path of the model that turns tokens into embeddings, for a decoder that takes those.
  std::string embeddings;
  /// The most tokens in a conversation. By default, the rows of the model's table of positions, if it has one.
  std::optional<std::int64_t> context_length;
  KvCache kv_cache = KvCache::Model;
};

/// How each token is chosen. The steps apply in this order, and each is off by default.
struct Sampling {
  /// Divides the positive logits of the conversation's tokens, and multiplies the negative ones.
  double repetition_penalty = 1;
  /// Taken from the logit of a token that this call has generated: once, and for each time.
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::map<std::int64_t, double> logit_bias;
  /// With 0 the likeliest token is taken, and the rest does not matter.
  double temperature = 0;
  std::int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  /// The same seed, prompt and settings give the same tokens. By default it comes from the system.
  std::optional<std::uint32_t> seed;
  /// With a number, each token has its log-probability, and that many of the likeliest with theirs.
  std::optional<std::int64_t> logprobs;
};

struct Token {
  std::int64_t id = 0;
  /// Under the model's own distribution, before any step of Sampling.
  double logprob = 0;
  /// The likeliest first.
  std::vector<std::pair<std::int64_t, double>> top;
};

struct GenerateOptions {
  Sampling sampling;
  std::optional<std::int64_t> max_tokens;
  /// One of these is given, and is the last.
  std::vector<std::int64_t> stop_tokens;
  /// The most tokens to draft from an earlier occurrence of the latest ones, and check in one step. The tokens stay the
  /// same.
  std::int64_t speculate = 0;
  /// Asked before each token, after `on_token` for the one before. Bit `id % 32` of word `id / 32` allows a token.
  std::function<std::vector<std::uint32_t>()> allowed;
  /// With false, that token is the last.
  std::function<bool(const Token& token)> on_token;
  /// Counts the prompt's tokens that were not in the cache.
  std::function<void(std::int64_t read, std::int64_t total)> on_progress;
  /// As in RunOptions.
  std::function<bool()> is_aborted;
};

/// A sequence of tokens, and the model's cache of it.
class Conversation {
 public:
  /// `prompt` is the whole sequence. What it has in common with tokens() is not read again. A later call, or a rewind,
  /// ends this one in an error.
  std::vector<Token> generate(std::vector<std::int64_t> prompt, const GenerateOptions& options = {}) const;
  /// The latest prompt, and the tokens that followed it.
  std::vector<std::int64_t> tokens() const;
  /// How many of the latest prompt's tokens were in the cache.
  std::int64_t reused() const;
  /// Keeps the first `length` tokens.
  void rewind(std::int64_t length) const;
  /// A conversation that goes its own way from here. They share the cache until both have added to it.
  Conversation fork() const;

  struct State;

 private:
  friend runtime::Access;
  explicit Conversation(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

/// A language model, whose inputs and caches Kiln fills itself.
class Decoder {
 public:
  static Decoder from_file(const std::string& path, const DecoderOptions& options = {});

  /// What a conversation may be given: the encoder's inputs, and any that Kiln does not make for the other models.
  std::vector<ValueInfo> inputs() const;
  Conversation conversation(NamedTensors inputs = {}) const;
  /// For its report.
  const Session& session() const;
  std::optional<std::int64_t> context_length() const;

  struct State;

 private:
  friend runtime::Access;
  explicit Decoder(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

}  // namespace kiln
