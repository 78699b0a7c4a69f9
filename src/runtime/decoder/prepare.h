#pragma once

#include "runtime/session.h"

namespace kiln::runtime {

/// Where the model is a decoder whose inputs Kiln can all make, compiles its plans for prompts and for single tokens.
/// Their sizes are dynamic, and a conversation would otherwise stall for each.
Task<> prepare_decoder(Session::State& session);

}  // namespace kiln::runtime
