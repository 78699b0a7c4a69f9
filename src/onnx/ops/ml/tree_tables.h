#pragma once

#include <cstdint>
#include <string_view>

// The three operators for tree ensembles list their nodes in two ways. A load turns both into these attributes, once,
// so that all plans share them as they do weights.
namespace kiln::onnx {

/// A place is a leaf or a node that tests a feature. The leaves come first, and both their branches lead to themselves.
namespace tree_table {

/// Int32 [groups, trees]. With several groups, the trees of each vote for the target of its number alone.
constexpr std::string_view kRoots = "kiln.roots";
/// Int32 [places]: the feature, above kFlagBits of flags.
constexpr std::string_view kTests = "kiln.tests";
/// [places]. A test without flags passes where its feature is at most this.
constexpr std::string_view kSplits = "kiln.splits";
/// Int32 [places, 2]: where to go if the test fails, and if it passes.
constexpr std::string_view kBranches = "kiln.branches";
/// [leaves, targets], or [leaves, 1] with several groups. Of two classes, the second is left out if it has none.
constexpr std::string_view kVotes = "kiln.votes";
/// Integers, by Fact.
constexpr std::string_view kFacts = "kiln.facts";

enum Fact : uint8_t {
  kDepth,
  kFeatures,      // how many an input needs
  kCommonFlags,   // those that all tests have
  kVaryingFlags,  // those that only some have
  kHasGaps,       // whether any vote is kNoVote
  kVotedTargets,  // how many targets get any
  kHasNegativeVotes,
};

constexpr int kFlagBits = 3;
constexpr int kNegated = 1;  // the feature is negated first
constexpr int kEquals = 2;   // it must equal the split
constexpr int kNanPasses = 4;

/// Finite, since kernels compare with it.
constexpr double kNoVote = -0x1.fffffep127;

}  // namespace tree_table

/// Numbered as in TreeEnsemble.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

}  // namespace kiln::onnx
