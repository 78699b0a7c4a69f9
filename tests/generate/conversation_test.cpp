// Conversations with the exports of `make build/families`.
#include <random>

#include "kiln/generate.h"
#include "support/sessions.h"

namespace kiln::testing {
namespace {

using Ids = std::vector<int64_t>;

constexpr int64_t kVocabulary = 320;

std::string path_of(const std::string& family) { return KILN_SOURCE_DIR "/build/families/" + family + "/model.onnx"; }

Ids with_more(Ids tokens, int count, std::mt19937& random) {
  while (count-- > 0) tokens.push_back(static_cast<int64_t>(random() % kVocabulary));
  return tokens;
}

/// The next two tokens, with the log-probabilities of the whole vocabulary.
std::vector<Token> next_two(const Conversation& conversation, const Ids& prompt) {
  return conversation.generate(prompt, {.sampling = {.logprobs = kVocabulary}, .max_tokens = 2});
}

void expect_same_logits(const std::vector<Token>& actual, const std::vector<Token>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    const std::map<int64_t, double> wanted(expected[i].top.begin(), expected[i].top.end());
    ASSERT_EQ(wanted.size(), kVocabulary);
    for (const auto& [id, logprob] : actual[i].top) ASSERT_NEAR(logprob, wanted.at(id), 1e-4) << "token " << id;
  }
}

struct Case {
  std::string family;
  Backend backend;
  /// Whether its cache has an entry for each position.
  bool shortens;
};

class ConversationTest : public ::testing::TestWithParam<Case> {};

TEST_P(ConversationTest, RewindsAndForksGiveTheLogitsOfAFreshRead) {
  const auto& [family, backend, shortens] = GetParam();
  const Decoder decoder = Decoder::from_file(path_of(family), {.session = {.backend = backend, .tune = false}});
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable
  std::vector<Conversation> conversations{decoder.conversation()};
  next_two(conversations[0], with_more({}, 20, random));
  for (int turn = 0; turn < 10; ++turn) {
    if (turn % 3 == 0) conversations.push_back(conversations.back().fork());
    const Conversation& conversation = conversations[random() % conversations.size()];
    const auto kept = static_cast<int64_t>(conversation.tokens().size() - 1 - (random() % 6));
    conversation.rewind(kept);
    const Ids prompt = with_more(conversation.tokens(), 1 + static_cast<int>(random() % 9), random);
    expect_same_logits(next_two(conversation, prompt), next_two(decoder.conversation(), prompt));
    if (shortens) EXPECT_EQ(conversation.reused(), kept);
  }
}

TEST_P(ConversationTest, AnotherAnswerReadsOnlyTheLastTokenAgain) {
  const Decoder decoder = Decoder::from_file(path_of(GetParam().family), {.session = {.backend = Backend::Cpu}});
  std::mt19937 random(2);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable
  const Conversation conversation = decoder.conversation();
  const Ids prompt = with_more({}, 30, random);
  const std::vector<Token> first = next_two(conversation, prompt);
  expect_same_logits(next_two(conversation, prompt), first);
  EXPECT_EQ(conversation.reused(), 29);
}

INSTANTIATE_TEST_SUITE_P(Families, ConversationTest,
                         ::testing::Values(Case{"qwen3", Backend::Gpu, true}, Case{"optimum-llama", Backend::Cpu, true},
                                           Case{"optimum-gpt2", Backend::Reference, true},
                                           Case{"lfm2", Backend::Cpu, false}, Case{"qwen3.5", Backend::Cpu, false},
                                           Case{"qwen3.5-delta-net", Backend::Cpu, false},
                                           Case{"gemma3-sliding-cache", Backend::Cpu, false}));

TEST(DecoderTest, SpeculationChangesNoToken) {
  for (const char* family : {"qwen3", "qwen3-pruned", "lfm2", "optimum-gpt2"}) {
    const Decoder decoder = Decoder::from_file(path_of(family), {.session = {.backend = Backend::Cpu}});
    const auto generated = [&](int64_t speculate) {
      const Conversation conversation = decoder.conversation();
      // Few tokens, so that they recur.
      const Sampling sampling{.logit_bias = {{1, 9}, {2, 9}, {3, 7}}, .temperature = 1, .seed = 3};
      conversation.generate({1, 2, 3, 1, 2}, {.sampling = sampling, .max_tokens = 60, .speculate = speculate});
      return conversation.tokens();
    };
    EXPECT_EQ(generated(4), generated(0)) << family;
  }
}

TEST(DecoderTest, TheContextEndsWithTheTableOfPositions) {
  for (const char* family : {"qwen3", "optimum-gpt2"}) {
    const Decoder decoder = Decoder::from_file(path_of(family), {.session = {.backend = Backend::Cpu}});
    EXPECT_EQ(decoder.context_length(), 256);
    const Conversation conversation = decoder.conversation();
    expect_error([&] { conversation.generate(Ids(250, 1)); }, "the context is full: it holds 256 tokens");
    EXPECT_EQ(conversation.tokens().size(), 256);
    conversation.rewind(100);
    EXPECT_EQ(conversation.generate(conversation.tokens(), {.max_tokens = 3}).size(), 3);
  }
}

class GenerationTest : public SessionFixture {};

TEST_F(GenerationTest, QueuesStepsBeforeATokenIsGiven) {
  const Decoder decoder = Decoder::from_file(path_of("lfm2-community"), {.session = options});
  std::vector<int> reads;
  const auto note = [&](const Token&) { return reads.emplace_back(calls->made.reads) > 0; };
  calls->made = {};
  decoder.conversation().generate({1, 2, 3}, {.max_tokens = 8, .on_token = note});
  // The last tokens were all asked for before any of them was given.
  EXPECT_EQ(reads[5], reads[7]);
}

TEST_F(GenerationTest, AConversationCompilesNothingAfterTheLoad) {
  for (const char* family : {"qwen3", "optimum-llama"}) {
    const Decoder decoder = Decoder::from_file(path_of(family), {.session = options});
    const int compiled = decoder.session().report().compilations;
    const Conversation conversation = decoder.conversation();
    std::mt19937 random(3);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable
    for (const int length : {9, 40, 2})
      conversation.generate(with_more(conversation.tokens(), length, random), {.max_tokens = 3});
    EXPECT_EQ(decoder.session().report().compilations, compiled) << family;
    decoder.session().wait_until_idle();
  }
}

}  // namespace
}  // namespace kiln::testing
