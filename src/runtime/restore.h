#pragma once

#include "exec/loader.h"
#include "runtime/session.h"

// Getting a weight's own bytes from wherever it is now.
namespace kiln::runtime {

/// Packed tensors are moved as they are and unpacked at the destination, so another device only has to be able to read
/// its buffers back. An upload from a file may still be under way at the end.
Task<exec::WeightPages> restore_on_device(Session::State& session, exec::WeightRef weight);

/// The weight is at hand for as long as the result lives. One that is at hand already takes no wait.
Task<std::shared_ptr<const std::byte>> restore_on_host(exec::WeightRef weight);

}  // namespace kiln::runtime
