#pragma once

#include "onnx/ops/node.h"

// The operators that Loop, Scan and SequenceMap are lowered to, beside moves and jumps. A counter or a length is one
// int64.
namespace kiln::onnx::loop_steps {

/// (counter) → counter + 1
Outputs increment(const Node& node);

/// (tensors...; axes) → the extent that they share, each along its own axis
Outputs common_extent(const Node& node);

/// (tensor, counter, length; axis, reverse) → the slice at the counter, without that axis
Outputs take_slice(const Node& node);

/// (stack or nothing, tensor; axis, reverse) → the stack with one more slice
Outputs stack_slice(const Node& node);

/// (stack or nothing; axis, dtype, shape) → the stack; after no iteration, an empty one with slices of that shape
Outputs finish_stack(const Node& node);

/// (stack, length) → the stack, filled with zeros to that length along its first axis
Outputs pad_stack(const Node& node);

/// (sequence, sequences or tensors...) → the length that the sequences share, and an empty sequence
Outputs begin_sequence_map(const Node& node);

/// (sequence or tensor, counter) → the item at the counter, or the tensor
Outputs take_item(const Node& node);

/// (sequence, tensor) → the sequence with one more item
Outputs append_item(const Node& node);

}  // namespace kiln::onnx::loop_steps
