#pragma once

#include "api/load.h"
#include "kiln/generate.h"

namespace kiln::generate {

/// Reads a decoder with the nodes that generation adds to it: its first output is then the logits of as many of the
/// last positions as its last input says. With KvCache::Int8, each cache of keys or values is two: codes and scales.
api::ModelReader with_edges(api::ModelReader read, const SessionOptions& options, KvCache kv_cache);

}  // namespace kiln::generate
