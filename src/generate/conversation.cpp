#include "generate/conversation.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/session.h"
#include "runtime/signature.h"
#include "runtime/transfer.h"

namespace kiln {
namespace {

using runtime::Access;

/// Each holds a copy of the recurrent state.
constexpr size_t kMostCheckpoints = 4;

}  // namespace

Task<> Conversation::State::take_prompt(std::vector<int64_t> prompt) {
  const uint32_t own_turn = turn;
  const int64_t common = std::ranges::mismatch(tokens, prompt).in1 - tokens.begin();
  // The last token is read again, for its logits.
  int64_t length = std::min<int64_t>({common, cached, std::ssize(prompt) - 1});
  if (decoder->reads_prompts_whole && length + 1 < std::ssize(prompt)) length = 0;

  generate::Cache start = cache;
  if (checkpoints.empty()) {
    start = co_await decoder->begin(given);
  } else if (length > 0 && length < start.length && decoder->can_shorten(start)) {
    co_await decoder->shorten(start, length);
  }
  if (turn != own_turn) co_return;
  if (checkpoints.empty()) checkpoints.push_back(start);
  while (checkpoints.back().length > length) checkpoints.pop_back();
  cache = start.length == length && length > 0 ? std::move(start) : checkpoints.back();
  reused = cached = cache.length;
  tokens = std::move(prompt);
}

void Conversation::State::keep(generate::Cache newer, int64_t valid) {
  cache = std::move(newer);
  cached = valid;
}

void Conversation::State::add_checkpoint() {
  if (cache.length == checkpoints.back().length || decoder->can_shorten(cache)) return;
  if (checkpoints.size() > kMostCheckpoints) checkpoints.erase(checkpoints.begin() + 1);
  checkpoints.push_back(cache);
}

Conversation Decoder::conversation(NamedTensors inputs) const {
  const std::vector<ValueInfo> known = this->inputs();
  for (auto& [name, tensor] : inputs) {
    require(std::ranges::count(known, name, &ValueInfo::name) > 0, "unknown input \"", name,
            "\"; a conversation takes ", runtime::quoted_names(known));
    onnx::LiveTensor live = runtime::live_of(tensor);
    runtime::take_ownership(live);
    tensor = Access::make<Tensor>(std::move(live), runtime::status_of(tensor));
  }
  return Access::make<Conversation>(state_, std::move(inputs));
}

std::vector<int64_t> Conversation::tokens() const {
  const auto lock = runtime::lock(state_->decoder->session);
  return state_->tokens;
}

int64_t Conversation::reused() const {
  const auto lock = runtime::lock(state_->decoder->session);
  return state_->reused;
}

void Conversation::rewind(int64_t length) const {
  const auto lock = runtime::lock(state_->decoder->session);
  require(length >= 0 && length <= std::ssize(state_->tokens), "rewind: expected a length from 0 to ",
          state_->tokens.size(), ", got ", length);
  ++state_->turn;
  state_->tokens.resize(length);
  state_->cached = std::min(state_->cached, length);
}

Conversation Conversation::fork() const {
  const auto lock = runtime::lock(state_->decoder->session);
  return Access::make<Conversation>(*state_);
}

void host::forget_cache(const Conversation& conversation) {
  Conversation::State& state = Access::state(conversation);
  const auto lock = runtime::lock(state.decoder->session);
  ++state.turn;
  state.keep({}, 0);
  state.checkpoints.clear();
}

}  // namespace kiln
