#pragma once

#include "ir/plan/plan.h"

// The kernels that give a candidate its inputs, and that sum up its results, so that neither crosses to the host.
namespace kiln::tune {

/// Fills one of the plan's buffers with seeded values: floats above 0 and up to 1, bytes below 128, and otherwise 0 or
/// 1, which any index may be. If `value` is defined, each element is that.
plan::Kernel seeding_kernel(const plan::Plan& plan, int buffer, int64_t bytes, const Expr& value = {});

constexpr int kChecksums = 4096;

/// Whether checksum_kernels can follow its stores.
bool has_checksums(const plan::Kernel& kernel);

/// For each store of an unscheduled kernel, one that writes kChecksums floats to the buffer `into`, one store's after
/// another's. Each is the sum of a share of the stored elements, with seeded weights of either sign, so two results'
/// checksums differ by about as much as their elements do. Padding does not count.
std::vector<plan::Kernel> checksum_kernels(const plan::Kernel& kernel, int into);

/// Whether those of one store differ by no more than rounding would, relative to their size. Checksums that are not
/// finite, or all zero, show nothing, and so never agree.
bool checksums_agree(std::span<const float> expected, std::span<const float> actual, double tolerance);

}  // namespace kiln::tune
