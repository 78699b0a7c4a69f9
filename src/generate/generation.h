#pragma once

#include <list>

#include "base/error.h"
#include "generate/conversation.h"
#include "generate/sampler.h"

namespace kiln::generate {

/// As host::Generation.
class Generation {
 public:
  Generation(const Conversation& conversation, std::vector<int64_t> prompt, const GenerateOptions& options);

  const Session& session() const { return decoder_.session; }
  host::Stage stage() const;
  Task<host::StageResult> advance(std::vector<uint32_t> allowed);

 private:
  /// A step whose tokens are on their way.
  struct Queued {
    Choice choice;
    Cache cache;
    /// What the step was given, if it had a draft.
    std::vector<int64_t> fed;
    /// Once they are here: those that are still to be given, the next one last.
    std::vector<Token> tokens;
  };

  int64_t next_piece() const;
  Task<> read();
  Task<> step();
  Task<> sample(std::vector<uint32_t> allowed);
  Task<> take();
  void give(host::StageResult& result);

  void check_turn() const { require(state_.turn == turn_, "the conversation has gone on without this generation"); }
  int64_t known() const { return std::ssize(state_.tokens); }
  /// With the tokens that are on their way.
  int64_t length() const { return known() + std::ssize(queue_); }
  int64_t context() const { return decoder_.context_length.value_or(INT32_MAX); }
  bool speculates() const {
    return speculate_ > 0 && !is_constrained_ && decoder_.takes_drafts && !decoder_.reads_prompts_whole &&
           decoder_.most_tokens > speculate_ && decoder_.can_shorten(head_);
  }

  Conversation conversation_;
  Conversation::State& state_;
  Decoder::State& decoder_;
  /// Until the conversation has taken it.
  std::vector<int64_t> prompt_;
  int64_t prompt_length_;
  /// The conversation's length after `max_tokens`.
  int64_t end_;
  std::vector<int64_t> stop_tokens_;
  int64_t speculate_;
  bool is_constrained_;
  bool reads_whole_;
  Sampler sampler_;
  uint32_t turn_ = 0;

  /// Of the latest step that has been submitted.
  Cache head_;
  std::vector<int64_t> fed_;
  /// Until they are sampled.
  std::optional<Tensor> logits_;
  std::list<Queued> queue_;
  bool has_read_ = false;
  bool looks_ahead_ = true;
  bool is_done_ = false;
};

}  // namespace kiln::generate
