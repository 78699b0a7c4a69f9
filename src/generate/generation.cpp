#include "generate/generation.h"

#include <algorithm>

#include "api/task_driver.h"
#include "base/arithmetic.h"

namespace kiln::generate {
namespace {

using host::Stage;
using runtime::Access;

/// So many steps are queued behind the token that is being read back, so that the GPU never waits for the host.
constexpr size_t kStepsAhead = 2;
constexpr int64_t kMostDraft = 16;
/// A draft follows an earlier occurrence of the latest tokens: the longest match, of at least and at most so many.
constexpr int64_t kLeastMatch = 2;
constexpr int64_t kMostMatch = 8;

/// The latest token, and then `count` more or none. A draft that reaches the end goes round again.
std::vector<int64_t> with_draft(std::span<const int64_t> tokens, int64_t count) {
  const int64_t length = std::ssize(tokens);
  int64_t best = kLeastMatch - 1;
  int64_t start = 0;
  for (int64_t end = length - 1; end > best && best < kMostMatch && count > 0; --end) {
    int64_t match = 0;
    while (match < std::min(end, kMostMatch) && tokens[end - 1 - match] == tokens[length - 1 - match]) ++match;
    if (match <= best) continue;
    best = match;
    start = end;
  }
  std::vector<int64_t> fed{tokens.back()};
  for (int64_t i = 0; start > 0 && i < count; ++i) fed.push_back(tokens[start + i % (length - start)]);
  return fed;
}

Task<host::StageResult> advance(host::Generation generation, std::vector<uint32_t> allowed) {
  co_return co_await generation->advance(std::move(allowed));
}

}  // namespace

Generation::Generation(const Conversation& conversation, std::vector<int64_t> prompt, const GenerateOptions& options)
    : conversation_(conversation),
      state_(Access::state(conversation)),
      decoder_(*state_.decoder),
      prompt_(std::move(prompt)),
      prompt_length_(std::ssize(prompt_)),
      end_(prompt_length_ + std::clamp<int64_t>(options.max_tokens.value_or(INT32_MAX), 0, INT32_MAX)),
      stop_tokens_(options.stop_tokens),
      speculate_(options.speculate),
      is_constrained_(options.allowed != nullptr),
      reads_whole_(decoder_.reads_prompts_whole),
      sampler_(decoder_, options.sampling, prompt_length_) {
  require(prompt_length_ > 0, "expected a prompt of at least one token, got none");
  require(prompt_length_ < context(), "the context is full: it holds ", context(), " tokens, and the prompt has ",
          prompt_length_);
  for (const int64_t token : prompt_)
    require(token >= 0 && token <= INT32_MAX, "expected a prompt of token ids from 0 up, got ", token);
  require(options.max_tokens.value_or(0) >= 0, "expected a number of tokens from 0 up, got ",
          options.max_tokens.value_or(0));
  require(speculate_ >= 0 && speculate_ <= kMostDraft, "speculate: expected 0 to ", kMostDraft, " tokens, got ",
          speculate_);
  const auto lock = runtime::lock(decoder_.session);
  turn_ = ++state_.turn;
}

Stage Generation::stage() const {
  const auto lock = runtime::lock(decoder_.session);
  if (is_done_) return Stage::Done;
  if (!has_read_) return Stage::Read;
  if (queue_.empty()) return logits_ ? Stage::Sample : Stage::Step;
  if (logits_) return is_constrained_ ? Stage::Take : Stage::Sample;
  const bool goes_ahead = looks_ahead_ && !speculates() && queue_.back().fed.empty() && queue_.size() <= kStepsAhead &&
                          length() < std::min(end_, context());
  return goes_ahead ? Stage::Step : Stage::Take;
}

Task<host::StageResult> Generation::advance(std::vector<uint32_t> allowed) {
  check_turn();
  const Stage current = stage();
  if (current == Stage::Read) co_await read();
  if (current == Stage::Step) co_await step();
  if (current == Stage::Sample) co_await sample(std::move(allowed));
  if (current == Stage::Take) co_await take();
  host::StageResult result{std::min(head_.length, prompt_length_) - state_.reused, prompt_length_ - state_.reused};
  if (current == Stage::Take) give(result);
  co_return result;
}

int64_t Generation::next_piece() const {
  const int64_t left = prompt_length_ - head_.length;
  // An image's features go with one step.
  if (reads_whole_ || (decoder_.embeddings && !state_.given.empty() && head_.length == 0)) return left;
  const int64_t pieces = round_up(left, decoder_.most_tokens) / decoder_.most_tokens;
  if (pieces > 1) return round_up(left, pieces) / pieces;
  // Recurrent state is kept as it is before the last token, for another answer to this prompt.
  return left > 1 && !decoder_.can_shorten(head_) ? left - 1 : left;
}

Task<> Generation::read() {
  if (!prompt_.empty()) {
    co_await state_.take_prompt(std::exchange(prompt_, {}));
    check_turn();
    head_ = state_.cache;
  }
  if (head_.length + 1 == prompt_length_) state_.add_checkpoint();
  const std::span<const int64_t> piece = std::span(state_.tokens).subspan(head_.length, next_piece());
  const bool may_be_refused = head_.length > 0 && piece.size() > 1;
  try {
    logits_ = co_await decoder_.step(head_, decoder_.tensor_of(piece), 1, state_.given);
  } catch (const Error&) {
    if (!may_be_refused) throw;
    check_turn();
    head_ = state_.checkpoints.at(0);
    state_.reused = 0;
    reads_whole_ = true;
    co_return;
  }
  decoder_.reads_prompts_whole |= reads_whole_;
  has_read_ = head_.length == prompt_length_;
  is_done_ = has_read_ && end_ == prompt_length_;
  if (has_read_ && !is_done_) co_return;
  co_await runtime::read(*logits_);
  check_turn();
  state_.keep(head_, head_.length);
}

Task<> Generation::step() {
  const bool is_ahead = !queue_.empty();
  require(is_ahead || known() < context(), "the context is full: it holds ", context(), " tokens");
  if (!is_ahead && head_.length >= known()) {
    co_await decoder_.shorten(head_, known() - 1);
    check_turn();
    // Or the longer view would keep the cache from growing in place.
    state_.keep(head_, head_.length);
  }
  const int64_t room = speculates() ? std::min(speculate_, std::min(end_, context()) - known() - 1) : 0;
  fed_ = is_ahead ? std::vector<int64_t>() : with_draft(state_.tokens, room);
  const Tensor tokens = is_ahead ? queue_.back().choice.tensor() : decoder_.tensor_of(fed_);
  if (fed_.size() == 1) fed_.clear();
  try {
    const int64_t rows = tokens.shape()[1];
    const Tensor logits = co_await decoder_.step(head_, tokens, rows, state_.given);
    require(logits.byte_size() == byte_size(logits.dtype(), rows * logits.shape().back()),
            "output \"logits\": expected ", rows, " rows, got the shape ", logits.shape());
    logits_ = logits;
  } catch (const Error&) {
    if (!is_ahead && fed_.empty()) throw;
    // The tokens on their way come first, and may be the last. If the plain step fails too, that is the error.
    (is_ahead ? looks_ahead_ : decoder_.takes_drafts) = false;
  }
}

Task<> Generation::sample(std::vector<uint32_t> allowed) {
  Choice choice = co_await sampler_.choose(*std::exchange(logits_, std::nullopt), state_.tokens, length(),
                                           fed_.empty() ? std::nullopt : std::optional(decoder_.tensor_of(fed_)),
                                           is_constrained_ ? std::optional(std::move(allowed)) : std::nullopt);
  queue_.push_back({std::move(choice), head_, fed_});
}

Task<> Generation::take() {
  Queued& oldest = queue_.front();
  if (!oldest.tokens.empty()) co_return;
  oldest.tokens = co_await oldest.choice.read();
  check_turn();
  // A row counts if the draft before it is what has been chosen.
  size_t rows = 1;
  while (rows < oldest.fed.size() && oldest.fed[rows] == oldest.tokens[rows - 1].id) ++rows;
  oldest.tokens.resize(rows);
  std::ranges::reverse(oldest.tokens);
}

void Generation::give(host::StageResult& result) {
  Queued& oldest = queue_.front();
  const int64_t id = result.token.emplace(std::move(oldest.tokens.back())).id;
  oldest.tokens.pop_back();
  state_.keep(oldest.cache, known());
  state_.tokens.push_back(id);
  result.ends_choice = oldest.tokens.empty();
  if (result.ends_choice) queue_.pop_front();
  is_done_ = known() == end_ || std::ranges::count(stop_tokens_, id) > 0;
}

}  // namespace kiln::generate

namespace kiln {

host::Generation host::make_generation(const Conversation& conversation, std::vector<int64_t> prompt,
                                       const GenerateOptions& options) {
  return std::make_shared<generate::Generation>(conversation, std::move(prompt), options);
}

host::Stage host::stage_of(const Generation& generation) { return generation->stage(); }

std::unique_ptr<host::DriverFor<host::StageResult>> host::start_stage(Generation generation,
                                                                      std::vector<uint32_t> allowed) {
  const Session session = generation->session();
  return api::start(generate::advance(std::move(generation), std::move(allowed)), session);
}

}  // namespace kiln
