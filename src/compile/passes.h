#pragma once

#include "base/task.h"
#include "compile/compilation.h"

// The passes in the order that compile() runs them, each in the file of its name.
namespace kiln::compile {

/// Visits tensors in turn, and yields before the first and then after every few.
Task<> for_each(std::span<const int> ids, FunctionRef<void(int id)> visitor);

/// Copies each output that is a weight, or flags that are kept a word each, since an output's buffer is the caller's.
void copy_outputs(Compilation& compilation);

/// Where the device has dot products of bytes, has each product of two 8-bit tensors sum their codes as integers, also
/// where the model dequantises them first. Quantises the other factor of 4-bit weights, where the model allows it.
Task<> byte_products(Compilation& compilation);

/// Moves a constant scale that follows a convolution or product, such as a batch norm's, into its weights if they are
/// small. Otherwise all that follows becomes one scale and one offset.
void fold_scales(Compilation& compilation);

/// Evaluates small constant tensors, and small constant parts of other tensors' formulas, on the host.
Task<> fold_constants(Compilation& compilation);

/// Makes one Attention of a product, a softmax and a product, however they were exported.
Task<> recognise_attention(Compilation& compilation);

/// Where all that reads a tensor takes the same few positions of a dynamic axis, such as the last token, computes only
/// those.
void narrow_rows(Compilation& compilation);

/// Gives each Sort and Suppress rising integer keys, and cuts rows that are too long for one kernel of a Sort.
void expand_sorts(Compilation& compilation);

/// Turns reductions of a few terms into Maps, and drops reads of empty tensors.
Task<> unroll_reductions(Compilation& compilation);

/// Moves a scale of large float32 weights, such as a weight norm's, behind their sum, so that packing loses nothing.
void factor_scales(Compilation& compilation);

/// Rewrites large 3x3 convolutions to multiply less: by Winograd's method, or by folding in the upsampling before them.
Task<> fast_convolutions(Compilation& compilation);

/// Copies constant weights into the order in which their contraction reads them, and joins projections of one tensor.
Task<> pack_weights(Compilation& compilation);

/// Has the other readers of a packed weight, such as the lookup in a tied embedding, read the packed copy too.
void share_tables(Compilation& compilation);

/// Lets an output that appends to an input of dynamic length, as a key/value cache does, share that input's buffer.
void grow_caches(Compilation& compilation);

/// Has the parts of a Concat written in place, or makes it a Map. A Scatter's base and a loop's slices always are.
Task<> place_parts(Compilation& compilation);
/// Gives an Alias to each part from the `first` on.
void write_in_place(Compilation& compilation, int id, size_t first = 0);

/// Substitutes Maps into their consumers where that beats storing them. Whatever is still live is stored.
Task<> inline_maps(Compilation& compilation);

/// Has the attention of a decoder's step rotate the newest key itself, so that writing that key to its cache can wait
/// for the end, and share a dispatch with other layers'.
void defer_cache_writes(Compilation& compilation);

/// Splits a reduce axis into the digits that a reshape took it apart in.
Task<> split_reduce_axes(Compilation& compilation);

/// Finds a large norm's mean and variance in one pass over its tensor, from the sums of blocks.
void split_moments(Compilation& compilation);

/// Chooses each tensor's contiguous axis: the channels, around convolutions.
Task<> choose_layouts(Compilation& compilation);

/// Makes two stages of a reduction that has too few results for threads to share: on a GPU, only of a whole tensor's
/// extremes, since its schedule splits the others.
void split_long_reductions(Compilation& compilation);

/// Makes a kernel of each stored tensor, or attaches it to an earlier kernel as an epilogue or a loop of a row.
Task<> fuse_kernels(Compilation& compilation);

/// Makes one kernel of a loop whose body is small, with a workgroup for each sequence that is independent of the
/// others.
void fuse_loops(Compilation& compilation);

/// Lets each Gemv find the statistics of its row's norm itself, where nothing else needs them, and an elementwise
/// kernel those of its tensor.
void fuse_statistics(Compilation& compilation);

/// Gives tensors buffers, and turns their indices into positions.
Task<> assign_buffers(Compilation& compilation);

/// Cuts buffers that are larger than a binding into pages, and their kernels into slices that reach few of them.
void split_buffers(Compilation& compilation);

/// Chooses tiles and threads, and splits a reduction that would leave most of the GPU idle into two kernels.
Task<> schedule_kernels(Compilation& compilation);

/// Has a norm add up the parts of the split product before it, in place of a kernel that does only that.
void fold_parts(Compilation& compilation);

/// Puts short kernels that do not wait for one another, as in a network's parallel branches, into one dispatch.
Task<> join_branches(Compilation& compilation);

/// Lets scratch buffers that are never alive together share a slot.
void plan_memory(Compilation& compilation);

}  // namespace kiln::compile
