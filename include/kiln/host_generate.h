#pragma once

#include "kiln/generate.h"
#include "kiln/host.h"

namespace kiln::generate {
class Generation;
}

// What a host that cannot block needs in place of Decoder::from_file and Conversation::generate. It is not a stable
// interface.
namespace kiln::host {

/// As start_load, for the session of a decoder.
std::unique_ptr<DriverFor<Session>> start_decoder_load(std::shared_ptr<const Source> model,
                                                       const SessionOptions& options, KvCache kv_cache,
                                                       const OpenGpu& open_gpu);
Decoder make_decoder(const Session& session, const std::optional<Session>& encoder,
                     const std::optional<Session>& embeddings, std::optional<std::int64_t> context_length);

/// One call of Conversation::generate, which the host takes from stage to stage. It is over once a stage has failed.
using Generation = std::shared_ptr<generate::Generation>;

enum class Stage : std::uint8_t {
  Done,
  Read,    ///< Reads a piece of the prompt.
  Step,    ///< Submits the model's step.
  Sample,  ///< Submits the choice of the next token.
  Take,    ///< Gives a token of the oldest choice, and waits for that if it must.
};

struct StageResult {
  /// As GenerateOptions::on_progress is told.
  std::int64_t read = 0;
  std::int64_t total = 0;
  std::optional<Token> token;
  /// Whether it is the last token of its choice.
  bool ends_choice = false;
};

/// Calls none of the options' functions. With `allowed`, each Sample is to be given such a mask.
Generation make_generation(const Conversation& conversation, std::vector<std::int64_t> prompt,
                           const GenerateOptions& options);
Stage stage_of(const Generation& generation);
std::unique_ptr<DriverFor<StageResult>> start_stage(Generation generation, std::vector<std::uint32_t> allowed);

/// After the GPU has failed at work that went into the conversation's cache.
void forget_cache(const Conversation& conversation);

}  // namespace kiln::host
