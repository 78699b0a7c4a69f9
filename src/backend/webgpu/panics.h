#pragma once

#include "base/function_ref.h"

// wgpu-native has no way to return some errors, among them a loss of the device that shows in a submit or a poll. It
// panics, and Rust then calls abort(). Only a handler of SIGABRT can get control back.
namespace kiln::webgpu {

/// Makes a call into wgpu-native, and returns false if that panicked. `call` must own nothing that has a destructor.
/// An abort anywhere else goes on to the handler that the program had.
[[nodiscard]] bool survives(FunctionRef<void()> call);

/// Likewise for releasing an object, which leaks if that panics.
void release_safely(FunctionRef<void()> release);

}  // namespace kiln::webgpu
