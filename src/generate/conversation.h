#pragma once

#include "generate/decoder.h"

namespace kiln {

struct Conversation::State {
  /// Brings the cache to the longest prefix of `prompt` that it can give, short of the whole, and takes the prompt.
  Task<> take_prompt(std::vector<int64_t> prompt);
  /// `newer` holds the first `valid` of the tokens, and may go on with others.
  void keep(generate::Cache newer, int64_t valid);
  /// Remembers the cache as it is, if it could not be shortened to this later.
  void add_checkpoint();

  std::shared_ptr<Decoder::State> decoder;
  NamedTensors given;
  std::vector<int64_t> tokens;
  /// How many of those `cache` holds.
  int64_t cached = 0;
  generate::Cache cache;
  /// The cache before any token, once that is made, and then some later ones, by rising length.
  std::vector<generate::Cache> checkpoints;
  int64_t reused = 0;
  /// Counts the generations and rewinds, of which each ends the one before.
  uint32_t turn = 0;
};

}  // namespace kiln
