// The exports behind web/src/api/decoder.ts and conversation.ts, which check that whole numbers are whole. NaN stands
// for a number that is left out.
#include <cmath>

#include "exports.h"
#include "kiln/host_generate.h"

namespace kiln::web {
namespace {

/// The numbers in the scratch area, in turn.
class Numbers {
 public:
  double real(double fallback) { return std::isnan(*next_++) ? fallback : next_[-1]; }
  std::optional<std::int64_t> whole() {
    return std::isnan(*next_++) ? std::nullopt : std::optional(static_cast<std::int64_t>(next_[-1]));
  }
  /// After its length.
  std::vector<std::int64_t> list() {
    std::vector<std::int64_t> numbers(*whole());
    for (std::int64_t& number : numbers) number = *whole();
    return numbers;
  }

 private:
  const double* next_ = scratch_start();
};

std::optional<Session> session_at(const Session* session) { return session ? std::optional(*session) : std::nullopt; }

/// Puts them in the scratch area, after their count.
const double* reply(const std::vector<double>& numbers) {
  double* start = scratch_numbers(numbers.size() + 1);
  *start = numbers.size();
  std::ranges::copy(numbers, start + 1);
  return start;
}

}  // namespace

KILN_EXPORT(newDecoder)
Decoder* kiln_new_decoder(const Session* session, const Session* encoder, const Session* embeddings) {
  return guarded([&] {
    return new Decoder(host::make_decoder(*session, session_at(encoder), session_at(embeddings), Numbers().whole()));
  });
}

KILN_EXPORT(contextLength) double kiln_context_length(const Decoder* decoder) {
  return decoder->context_length().value_or(0);
}

/// Its inputs are those of the trial's first frame.
KILN_EXPORT(newConversation) Conversation* kiln_new_conversation(const Decoder* decoder) {
  return guarded([&] { return new Conversation(decoder->conversation(take_trial().frames[0])); });
}

KILN_EXPORT(forkConversation) Conversation* kiln_fork_conversation(const Conversation* conversation) {
  return guarded([&] { return new Conversation(conversation->fork()); });
}

KILN_EXPORT(rewind) void kiln_rewind(const Conversation* conversation, double length) {
  guarded([&] { conversation->rewind(static_cast<std::int64_t>(length)); });
}

KILN_EXPORT(forgetCache) void kiln_forget_cache(const Conversation* conversation) { host::forget_cache(*conversation); }
KILN_EXPORT(reusedBy) int kiln_reused_by(const Conversation* conversation) { return conversation->reused(); }

KILN_EXPORT(tokensOf) const double* kiln_tokens_of(const Conversation* conversation) {
  return guarded([&] {
    const std::vector<std::int64_t> tokens = conversation->tokens();
    return reply({tokens.begin(), tokens.end()});
  });
}

KILN_EXPORT(newGeneration)
host::Generation* kiln_new_generation(const Conversation* conversation, bool is_constrained) {
  return guarded([&] {
    Numbers numbers;
    GenerateOptions options;
    Sampling& sampling = options.sampling;
    for (double* setting : {&sampling.repetition_penalty, &sampling.presence_penalty, &sampling.frequency_penalty,
                            &sampling.temperature, &sampling.top_p, &sampling.min_p})
      *setting = numbers.real(*setting);
    sampling.top_k = numbers.whole().value_or(0);
    sampling.seed = numbers.whole();
    sampling.logprobs = numbers.whole();
    options.max_tokens = numbers.whole();
    options.speculate = numbers.whole().value_or(0);
    options.stop_tokens = numbers.list();
    for (const std::int64_t token : numbers.list()) sampling.logit_bias[token] = numbers.real(NAN);
    if (is_constrained) options.allowed = [] { return std::vector<std::uint32_t>(); };
    return new host::Generation(host::make_generation(*conversation, numbers.list(), options));
  });
}

KILN_EXPORT(stageOf) host::Stage kiln_stage_of(const host::Generation* generation) {
  return host::stage_of(*generation);
}

/// The scratch area holds the mask of allowed tokens.
KILN_EXPORT(startStage)
Job* kiln_start_stage(const host::Generation* generation, const Session* session, std::size_t words) {
  return guarded([&] {
    const auto* allowed = reinterpret_cast<const std::uint32_t*>(scratch_start());
    return new Job{.driver = host::start_stage(*generation, {allowed, allowed + words}),
                   .session = *session,
                   .compilations = host::compilations_of(*session)};
  });
}

/// Its first two members and its last, and then the token and those of its top, each with its log-probability.
KILN_EXPORT(takeStage) const double* kiln_take_stage(const Job* job) {
  return guarded([&] {
    const auto [read, total, token, ends_choice] = job->take<host::StageResult>();
    std::vector<double> numbers{static_cast<double>(read), static_cast<double>(total), ends_choice ? 1. : 0.};
    const auto add = [&](std::int64_t id, double logprob) {
      numbers.insert(numbers.end(), {static_cast<double>(id), logprob});
    };
    if (!token) return reply(numbers);
    add(token->id, token->logprob);
    for (const auto& [id, logprob] : token->top) add(id, logprob);
    return reply(numbers);
  });
}

KILN_EXPORT(dropDecoder) void kiln_drop_decoder(Decoder* decoder) { delete decoder; }
KILN_EXPORT(dropConversation) void kiln_drop_conversation(Conversation* conversation) { delete conversation; }
KILN_EXPORT(dropGeneration) void kiln_drop_generation(host::Generation* generation) { delete generation; }

}  // namespace kiln::web
