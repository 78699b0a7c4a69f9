#pragma once

#include "base/task.h"
#include "kiln/host_generate.h"
#include "runtime/decoder/interface.h"

namespace kiln {
namespace generate {

/// What a decoder knows of a sequence. Tensors never change, so a copy is a snapshot.
struct Cache {
  int64_t length = 0;
  /// The decoder's inputs that last from step to step: its caches, and what the encoder and the caller have given.
  host::Inputs inputs;
};

}  // namespace generate

/// The lock of `session` guards it, and its conversations.
struct Decoder::State {
  State(const Session& session, const std::optional<Session>& encoder, const std::optional<Session>& embeddings,
        std::optional<int64_t> context_length);

  /// The cache before any token. It runs the encoder.
  Task<generate::Cache> begin(const NamedTensors& given);
  /// Extends the cache by `tokens`, and gives the logits of the last `rows`, or of as many as the model gives.
  Task<Tensor> step(generate::Cache& cache, Tensor tokens, int64_t rows, const NamedTensors& given);
  /// Whether it has an entry for each position, as opposed to recurrent state or a sliding window.
  bool can_shorten(const generate::Cache& cache) const;
  Task<> shorten(generate::Cache& cache, int64_t length);
  /// Runs a model of one node on the decoder's back end. It is compiled once.
  Task<std::vector<Tensor>> apply(host::Operator model, std::vector<Tensor> inputs);

  Tensor tensor_of(std::span<const int64_t> tokens) const;

  Session session;
  std::optional<Session> encoder;
  std::optional<Session> embeddings;
  runtime::DecoderInterface interface;
  std::optional<int64_t> context_length;
  DType token_type = DType::Int64;
  /// The most that a step takes.
  int64_t most_tokens;
  /// Whether only a first step takes several tokens. A merged decoder's branch with a cache has no causal mask, and
  /// some other exports refuse them.
  bool reads_prompts_whole;
  /// Until a step has refused one, or given the logits of its last token alone.
  bool takes_drafts = true;

 private:
  std::map<std::string, Session> operators_;
};

}  // namespace kiln
