#include "onnx/lower/tabulate_trees.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/function_ref.h"
#include "onnx/lower/code.h"
#include "onnx/lower/node_order.h"
#include "onnx/ops/ml/tree_tables.h"

namespace kiln::onnx {
namespace {

using namespace tree_table;  // NOLINT(google-build-using-namespace)
using Reals = std::vector<double>;

/// The table of votes has a place for each leaf and target, however few are listed. A larger one must be a 16th full.
constexpr int64_t kMaxSparseVotes = 1 << 24;
constexpr int64_t kMostGapsForVote = 16;
constexpr int64_t kMaxFeatures = 1 << (31 - kFlagBits);

/// Numbered as in TreeEnsemble, which has no mode for leaves.
enum class Mode : uint8_t { AtMost, Below, AtLeast, Above, Equal, NotEqual, Member, Leaf };
constexpr std::array<std::string_view, 8> kModeNames{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                                     "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};

/// Takes lists out of a node's attributes. With a count, each must have so many values.
class Lists {
 public:
  static constexpr int64_t kAnyCount = -1;

  explicit Lists(NodeProto& node) : attributes_(node.attributes) {}

  bool has(std::string_view name) const { return std::ranges::count(attributes_, name, &Attribute::name) > 0; }
  /// Whether any reals have been float64.
  bool is_precise() const { return is_precise_; }

  Attribute take(std::string_view name, Attribute::Type type, std::string_view description) {
    const auto found = std::ranges::find(attributes_, name, &Attribute::name);
    require(found != attributes_.end(), "attribute \"", name, "\" is missing");
    require(found->type == type && found->reference.empty(), "attribute \"", name, "\": expected ", description);
    Attribute taken = std::move(*found);
    attributes_.erase(found);
    return taken;
  }

  Ints integers(std::string_view name, int64_t count = kAnyCount) {
    Ints values = take(name, Attribute::Type::Ints, "integers").ints;
    check_count(name, std::ssize(values), count);
    return values;
  }

  /// Each from 0 to below `bound`.
  Ints positions(std::string_view name, int64_t count, int64_t bound) {
    Ints values = integers(name, count);
    for (const int64_t value : values)
      require(value >= 0 && value < bound, "attribute \"", name, "\": expected 0 to ", bound - 1, ", got ", value);
    return values;
  }

  Reals tensor(std::string_view name, int64_t count) {
    const std::shared_ptr<const TensorData> given = take(name, Attribute::Type::Tensor, "a tensor").tensor;
    is_precise_ = is_precise_ || given->dtype == DType::Float64;
    const auto bytes = given->data.read();
    Reals values(bytes->size() * 8 / bits_of(given->dtype));
    check_count(name, std::ssize(values), count);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const Scalar element = read_element(given->dtype, bytes->data(), i);
      values[i] = is_float(given->dtype) ? element.real : static_cast<double>(element.integer);
    }
    return values;
  }

  Reals reals(const std::string& name, int64_t count) {
    if (has(name + "_as_tensor")) return tensor(name + "_as_tensor", count);
    Reals values = take(name, Attribute::Type::Floats, "floats").floats;
    check_count(name, std::ssize(values), count);
    return values;
  }

  /// Some exporters write an empty list for none.
  Ints nan_passes(int64_t count) {
    constexpr std::string_view kName = "nodes_missing_value_tracks_true";
    Ints flags = has(kName) ? integers(kName) : Ints();
    if (flags.empty()) flags.resize(count);
    check_count(kName, std::ssize(flags), count);
    return flags;
  }

  /// One that stays for the operator. Null unless it has that type.
  const Attribute* peek(std::string_view name, Attribute::Type type) const {
    const auto found = std::ranges::find(attributes_, name, &Attribute::name);
    return found != attributes_.end() && found->type == type ? &*found : nullptr;
  }

  static void check_count(std::string_view name, int64_t given, int64_t count) {
    require(count == kAnyCount || given == count, "attribute \"", name, "\": expected ", count, " values, got ", given);
  }

 private:
  std::vector<Attribute>& attributes_;
  bool is_precise_ = false;
};

struct Place {
  int test = 0;
  double split = 0;
  std::array<int, 2> branches{};
};

struct Vote {
  int leaf = 0;
  int target = 0;
  double weight = 0;
};

struct Forest {
  void add_leaves(int64_t count) {
    for (; leaf_count < count; ++leaf_count) places.push_back({.branches = {leaf_count, leaf_count}});
  }

  int leaf_count = 0;
  std::vector<Place> places;
  std::vector<int> roots;
  std::vector<Vote> votes;
  int64_t target_count = 0;
  Aggregate aggregate = Aggregate::Sum;
};

/// Each comparison is one of three, or its opposite. NaN fails them all, and so passes NotEqual.
Place test_of(Mode mode, int64_t feature, double split, bool nan_passes, int if_false, int if_true) {
  if (std::isnan(split) && mode != Mode::NotEqual) mode = Mode::AtMost;
  const bool is_opposite = mode == Mode::Below || mode == Mode::Above || mode == Mode::NotEqual;
  const bool is_negated = mode == Mode::Below || mode == Mode::AtLeast;
  const bool equals = mode == Mode::Equal || mode == Mode::NotEqual;
  if (is_opposite) std::swap(if_false, if_true);
  const int flags = (is_negated ? kNegated : 0) | (equals ? kEquals : 0) |
                    ((nan_passes || mode == Mode::NotEqual) != is_opposite ? kNanPasses : 0);
  return {static_cast<int>(feature << kFlagBits) | flags, is_negated ? -split : split, {if_false, if_true}};
}

/// A binary search among rising members. A NaN that is to pass goes down to the first of them.
Place member_test(Forest& forest, std::span<const double> members, int64_t feature, bool nan_passes, int if_false,
                  int if_true) {
  if (members.size() <= 1)
    return test_of(Mode::Equal, feature, members.empty() ? NAN : members[0], nan_passes, if_false, if_true);
  const auto add = [&](std::span<const double> part) {
    const Place place = member_test(forest, part, feature, nan_passes, if_false, if_true);
    forest.places.push_back(place);
    return static_cast<int>(forest.places.size()) - 1;
  };
  const size_t half = members.size() / 2;
  const int upper = add(members.subspan(half));
  return test_of(Mode::AtMost, feature, members[half - 1], nan_passes, upper, add(members.first(half)));
}

int64_t target_count_in(const Lists& lists) {
  const Attribute* given = lists.peek("n_targets", Attribute::Type::Int);
  require(given != nullptr && given->ints[0] > 0 && given->ints[0] <= kMaxSparseVotes,
          "attribute \"n_targets\": expected an integer from 1 to ", kMaxSparseVotes);
  return given->ints[0];
}

/// TreeEnsemble, which numbers its leaves and its other nodes apart, and has one vote for each leaf.
Forest numbered_forest(Lists& lists) {
  Forest forest{.target_count = target_count_in(lists)};
  const Ints targets = lists.positions("leaf_targetids", Lists::kAnyCount, forest.target_count);
  const Reals weights = lists.tensor("leaf_weights", std::ssize(targets));
  forest.add_leaves(std::ssize(targets));
  for (int leaf = 0; leaf < forest.leaf_count; ++leaf)
    forest.votes.push_back({leaf, static_cast<int>(targets[leaf]), weights[leaf]});

  const Ints features = lists.positions("nodes_featureids", Lists::kAnyCount, kMaxFeatures);
  const int64_t count = std::ssize(features);
  const auto branches = [&](const std::string& side) {
    const Ints is_leaf = lists.positions("nodes_" + side + "leafs", count, 2);
    const Ints ids = lists.integers("nodes_" + side + "nodeids", count);
    std::vector<int> places(count);
    for (int64_t i = 0; i < count; ++i) {
      require(ids[i] >= 0 && ids[i] < (is_leaf[i] != 0 ? forest.leaf_count : count),
              "expected branches within the ensemble, got ", ids[i]);
      places[i] = static_cast<int>(ids[i]) + (is_leaf[i] != 0 ? 0 : forest.leaf_count);
    }
    return places;
  };
  const std::vector<int> if_false = branches("false");
  const std::vector<int> if_true = branches("true");
  const Reals modes = lists.tensor("nodes_modes", count);
  const Reals splits = lists.tensor("nodes_splits", count);
  const Ints nan_passes = lists.nan_passes(count);
  // The sets follow each other, each ended by NaN.
  Reals members = lists.has("membership_values") ? lists.tensor("membership_values", Lists::kAnyCount) : Reals();
  auto next_set = members.begin();
  forest.places.resize(forest.leaf_count + count);
  for (int64_t i = 0; i < count; ++i) {
    require(modes[i] >= 0 && modes[i] < static_cast<int>(Mode::Leaf),
            "attribute \"nodes_modes\": expected 0 to 6, got ", modes[i]);
    const auto mode = static_cast<Mode>(static_cast<int>(modes[i]));
    Place place = test_of(mode, features[i], splits[i], nan_passes[i] != 0, if_false[i], if_true[i]);
    if (mode == Mode::Member) {
      const auto end = std::find_if(next_set, members.end(), [](double value) { return std::isnan(value); });
      std::sort(next_set, end);
      place = member_test(forest, {next_set, end}, features[i], nan_passes[i] != 0, if_false[i], if_true[i]);
      next_set = end == members.end() ? end : end + 1;
    }
    forest.places[forest.leaf_count + i] = place;
  }
  for (const int64_t root : lists.positions("tree_roots", Lists::kAnyCount, count))
    forest.roots.push_back(forest.leaf_count + static_cast<int>(root));
  return forest;
}

/// Finds a node of the older operators by the ids of its tree and of itself.
class NodeIds {
 public:
  explicit NodeIds(Lists& lists)
      : trees_(lists.integers("nodes_treeids")), ids_(lists.integers("nodes_nodeids", size())) {
    for (int64_t node = 0; node < size(); ++node) {
      if (ids_[node] != node - start_of(node)) strays_[{trees_[node], ids_[node]}] = node;
    }
  }

  int64_t size() const { return std::ssize(trees_); }
  int64_t tree(int64_t node) const { return trees_[node]; }
  /// Where each tree starts, which is at its root.
  const std::map<int64_t, int64_t>& roots() const { return roots_; }

  int64_t find(int64_t tree, int64_t id) const {
    if (const auto root = roots_.find(tree); root != roots_.end() && id >= 0 && id < size() - root->second) {
      const int64_t node = root->second + id;
      if (trees_[node] == tree && ids_[node] == id) return node;
    }
    const auto stray = strays_.find({tree, id});
    require(stray != strays_.end(), "expected nodes of the ensemble, got node ", id, " of tree ", tree);
    return stray->second;
  }

 private:
  int64_t start_of(int64_t node) { return roots_.try_emplace(trees_[node], node).first->second; }

  Ints trees_;
  Ints ids_;
  std::map<int64_t, int64_t> roots_;
  /// Those whose id is not their position in their tree, as most exporters' are.
  std::map<std::pair<int64_t, int64_t>, int64_t> strays_;
};

std::vector<Mode> modes_in(Lists& lists, int64_t count) {
  const Attribute names = lists.take("nodes_modes", Attribute::Type::Strings, "strings");
  std::vector<Mode> modes;
  for (const std::string& name : names.strings) {
    const auto mode = static_cast<Mode>(std::ranges::find(kModeNames, name) - kModeNames.begin());
    require(mode <= Mode::Leaf && mode != Mode::Member,
            "attribute \"nodes_modes\": expected LEAF or a comparison, got \"", name, '"');
    modes.push_back(mode);
  }
  Lists::check_count("nodes_modes", std::ssize(modes), count);
  return modes;
}

/// The older operators, whose votes are in the lists that start with `prefix`.
Forest listed_forest(Lists& lists, const std::string& prefix, int64_t target_count) {
  Forest forest{.target_count = target_count};
  const NodeIds nodes(lists);
  const int64_t count = nodes.size();
  const std::vector<Mode> modes = modes_in(lists, count);
  forest.add_leaves(std::ranges::count(modes, Mode::Leaf));
  std::vector<int> places(count);
  for (int i = 0, leaf = 0, inner = forest.leaf_count; i < count; ++i)
    places[i] = modes[i] == Mode::Leaf ? leaf++ : inner++;
  for (const auto& [tree, root] : nodes.roots()) forest.roots.push_back(places[root]);
  const Ints features = lists.integers("nodes_featureids", count);
  const Ints if_false = lists.integers("nodes_falsenodeids", count);
  const Ints if_true = lists.integers("nodes_truenodeids", count);
  const Reals splits = lists.reals("nodes_values", count);
  const Ints nan_passes = lists.nan_passes(count);
  for (int64_t i = 0; i < count; ++i) {
    if (modes[i] == Mode::Leaf) continue;
    require(features[i] >= 0 && features[i] < kMaxFeatures, "attribute \"nodes_featureids\": expected 0 to ",
            kMaxFeatures - 1, ", got ", features[i]);
    const auto place_of = [&](int64_t id) { return places[nodes.find(nodes.tree(i), id)]; };
    forest.places.push_back(
        test_of(modes[i], features[i], splits[i], nan_passes[i] != 0, place_of(if_false[i]), place_of(if_true[i])));
  }

  const Ints targets = lists.positions(prefix + "_ids", Lists::kAnyCount, target_count);
  const Ints trees = lists.integers(prefix + "_treeids", std::ssize(targets));
  const Ints ids = lists.integers(prefix + "_nodeids", std::ssize(targets));
  const Reals weights = lists.reals(prefix + "_weights", std::ssize(targets));
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    const int64_t node = nodes.find(trees[i], ids[i]);
    if (modes[node] == Mode::Leaf) forest.votes.push_back({places[node], static_cast<int>(targets[i]), weights[i]});
  }
  return forest;
}

Forest regression_forest(Lists& lists) {
  Forest forest = listed_forest(lists, "target", target_count_in(lists));
  if (const Attribute* aggregate = lists.peek("aggregate_function", Attribute::Type::String)) {
    if (aggregate->strings[0] == "MIN") forest.aggregate = Aggregate::Min;
    if (aggregate->strings[0] == "MAX") forest.aggregate = Aggregate::Max;
  }
  return forest;
}

Forest classification_forest(Lists& lists) {
  const Attribute* labels = lists.peek("classlabels_strings", Attribute::Type::Strings);
  if (labels == nullptr || labels->ints.empty()) labels = lists.peek("classlabels_int64s", Attribute::Type::Ints);
  require(labels != nullptr && !labels->ints.empty(),
          R"(expected labels as attribute "classlabels_int64s" or attribute "classlabels_strings")");
  Forest forest = listed_forest(lists, "class", std::ssize(labels->ints));
  const auto is_first = [](const Vote& vote) { return vote.target == 0; };
  if (forest.target_count == 2 && std::ranges::all_of(forest.votes, is_first)) forest.target_count = 1;
  return forest;
}

constexpr int kNoTarget = -1;
constexpr int kSeveralTargets = -2;

/// What lies below a place.
struct Subtree {
  void add_target(int other) {
    if (other != kNoTarget) target = target == kNoTarget || target == other ? other : kSeveralTargets;
  }

  int depth = 0;
  int target = kNoTarget;
};

/// Places may share their branches.
std::vector<Subtree> subtrees_of(const Forest& forest) {
  enum class Visit : uint8_t { None, Begun, Done };
  std::vector<Subtree> subtrees(forest.places.size());
  for (const Vote& vote : forest.votes) subtrees[vote.leaf].add_target(vote.target);
  std::vector<Visit> visits(forest.places.size());
  std::fill_n(visits.begin(), forest.leaf_count, Visit::Done);
  for (std::vector<int> stack = forest.roots; !stack.empty();) {
    const int place = stack.back();
    const Visit before = visits[place];
    visits[place] = before == Visit::None ? Visit::Begun : Visit::Done;
    if (before != Visit::None) stack.pop_back();
    if (before == Visit::Done) continue;
    for (const int branch : forest.places[place].branches) {
      require(visits[branch] != Visit::Begun, "expected trees, got nodes that form a cycle");
      if (before == Visit::None) {
        stack.push_back(branch);
      } else {
        subtrees[place].depth = std::max(subtrees[place].depth, subtrees[branch].depth + 1);
        subtrees[place].add_target(subtrees[branch].target);
      }
    }
  }
  return subtrees;
}

/// Boosting has trees of its own for each target, and each target should then cost only those. Empty where it is not
/// so.
std::vector<std::vector<int>> roots_by_target(const Forest& forest, const std::vector<Subtree>& subtrees) {
  if (forest.target_count == 1 || forest.target_count > std::ssize(forest.roots)) return {};
  std::vector<std::vector<int>> groups(forest.target_count);
  for (const int root : forest.roots) {
    if (subtrees[root].target < 0) return {};
    groups[subtrees[root].target].push_back(root);
  }
  const bool is_even = std::ranges::all_of(groups, [&](const auto& group) { return group.size() == groups[0].size(); });
  if (!is_even) groups.clear();
  return groups;
}

Reals vote_table(const Forest& forest, int64_t width) {
  const int64_t most = std::max(kMaxSparseVotes, kMostGapsForVote * static_cast<int64_t>(forest.votes.size()));
  require(forest.leaf_count <= most / width, "expected at most ", most, " leaves times targets, got ",
          forest.leaf_count, " times ", width);
  Reals table(forest.leaf_count * width, kNoVote);
  for (const auto& [leaf, target, weight] : forest.votes) {
    double& vote = table[leaf * width + target % width];
    vote = vote == kNoVote                      ? weight
           : forest.aggregate == Aggregate::Min ? std::min(vote, weight)
           : forest.aggregate == Aggregate::Max ? std::max(vote, weight)
                                                : vote + weight;
  }
  return table;
}

Ints facts_of(const Forest& forest, const std::vector<Subtree>& subtrees, const Reals& votes) {
  Ints facts(kHasNegativeVotes + 1);
  for (const int root : forest.roots) facts[kDepth] = std::max<int64_t>(facts[kDepth], subtrees[root].depth);
  int all = (1 << kFlagBits) - 1;
  int any = 0;
  for (const Place& place : std::span(forest.places).subspan(forest.leaf_count)) {
    facts[kFeatures] = std::max<int64_t>(facts[kFeatures], (place.test >> kFlagBits) + 1);
    all &= place.test;
    any |= place.test;
  }
  facts[kCommonFlags] = all;
  facts[kVaryingFlags] = any & ~all & ((1 << kFlagBits) - 1);
  facts[kHasGaps] = std::ranges::count(votes, kNoVote) > 0 ? 1 : 0;
  std::vector<bool> is_voted(forest.target_count);
  for (const Vote& vote : forest.votes) {
    if (!is_voted[vote.target]) ++facts[kVotedTargets];
    is_voted[vote.target] = true;
    if (vote.weight < 0) facts[kHasNegativeVotes] = 1;
  }
  return facts;
}

void tabulate(NodeProto& node) {
  Lists lists(node);
  Forest forest = node.op_type == "TreeEnsemble"            ? numbered_forest(lists)
                  : node.op_type == "TreeEnsembleRegressor" ? regression_forest(lists)
                                                            : classification_forest(lists);
  require(!forest.roots.empty(), "expected trees, got none");
  const std::vector<Subtree> subtrees = subtrees_of(forest);
  std::vector<std::vector<int>> groups = roots_by_target(forest, subtrees);
  const int64_t width = groups.empty() ? forest.target_count : 1;
  if (groups.empty()) groups.push_back(forest.roots);
  const Reals votes = vote_table(forest, width);

  std::erase_if(node.attributes, [](const Attribute& given) {
    return given.name.starts_with("nodes_hitrates") || given.name.starts_with("kiln.");
  });
  const auto add = [&](std::string_view name, DType dtype, const Ints& dims, FunctionRef<Scalar(int64_t)> element) {
    const int64_t count = dims[0] * (dims.size() > 1 ? dims[1] : 1);
    Bytes bytes(byte_size(dtype, count));
    for (int64_t i = 0; i < count; ++i) write_element(dtype, bytes.data(), i, element(i));
    node.attributes.push_back({.name = std::string(name),
                               .type = Attribute::Type::Tensor,
                               .tensor = std::make_shared<TensorData>("", dtype, dims, Blob(std::move(bytes)))});
  };
  const DType real = lists.is_precise() ? DType::Float64 : DType::Float32;
  const std::vector<Place>& places = forest.places;
  const int64_t trees = std::ssize(groups[0]);
  add(kRoots, DType::Int32, {std::ssize(groups), trees},
      [&](int64_t i) { return Scalar{groups[i / trees][i % trees]}; });
  add(kTests, DType::Int32, {std::ssize(places)}, [&](int64_t i) { return Scalar{places[i].test}; });
  add(kSplits, real, {std::ssize(places)}, [&](int64_t i) { return Scalar{.real = places[i].split}; });
  add(kBranches, DType::Int32, {std::ssize(places), 2},
      [&](int64_t i) { return Scalar{places[i / 2].branches[i % 2]}; });
  add(kVotes, real, {forest.leaf_count, width}, [&](int64_t i) { return Scalar{.real = votes[i]}; });
  node.attributes.push_back(
      {.name = std::string(kFacts), .type = Attribute::Type::Ints, .ints = facts_of(forest, subtrees, votes)});
}

void tabulate_in(GraphProto& graph) {
  for (NodeProto& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      // The reader has made it, and nothing else has seen it yet.
      if (attribute.graph) tabulate_in(const_cast<GraphProto&>(*attribute.graph));
    }
    const std::string& type = node.op_type;
    if (node.domain != "ai.onnx.ml" ||
        (type != "TreeEnsemble" && type != "TreeEnsembleRegressor" && type != "TreeEnsembleClassifier"))
      continue;
    try {
      tabulate(node);
    } catch (const Error& error) {
      fail(label_of({type, std::string(name_of(node))}), ": ", error.what());
    }
  }
}

}  // namespace

void tabulate_trees(ModelProto& model) {
  tabulate_in(model.graph);
  for (FunctionProto& function : model.functions) tabulate_in(function.body);
}

}  // namespace kiln::onnx
