// Feature extraction and tree ensembles, for numeric tensors.
#include <algorithm>
#include <cmath>

#include "onnx/ops/families.h"
#include "onnx/ops/shape/indexing.h"
#include "tensor/attention.h"

namespace kiln::onnx::ops {
namespace {

/// How often each n-gram of one length occurs in each row: [rows, n-grams].
Tensor count_grams(const Tensor& tokens, const Ints& pool, int64_t length, int64_t most_skips) {
  Graph& graph = tokens.graph();
  const Tensor grams = integer_table(graph, DType::Int64, pool);
  const Expr& width = tokens.dim(1);
  const auto occurs = [&](const Index& at, const Index& step) {
    const auto place = [&](int64_t i) { return step[1] + (step[0] + 1) * i; };
    Expr matches = true;
    for (int64_t i = 0; i < length; ++i) {
      matches = matches && eq(cast(Type::I64, tokens({at[0], place(i)})), grams({at[1] * length + i}));
    }
    return select(place(length - 1) < width, matches, false);
  };
  const Shape extents{length == 1 ? 1 : min(most_skips + 1, width), width};
  return graph.reduce(Reducer::Sum, DType::Float32, {tokens.dim(0), std::ssize(pool) / length}, extents, occurs);
}

Tensor tf_idf_vectorizer(const Node& node) {
  Graph& graph = node.graph();
  const Tensor input = ranked_input(node, 0, Types::Indices, 1);
  const Tensor tokens = input.rank() == 1 ? unsqueeze(input, 0) : typed_input(node, 0, Types::Indices, 2);
  const Ints pool = node.ints_attr("pool_int64s");
  const Ints columns = node.ints_attr("ngram_indexes");
  require(!columns.empty() && *std::min_element(columns.begin(), columns.end()) >= 0,
          "expected ngram_indexes that are not negative, got ", columns);
  const int64_t most_skips = std::clamp<int64_t>(node.int_attr("max_skip_count"), 0, INT32_MAX);
  Ints starts = node.ints_attr("ngram_counts");
  starts.push_back(std::ssize(pool));
  const Tensor column_of = integer_table(graph, DType::Int32, columns);
  const Expr width = Expr(*std::max_element(columns.begin(), columns.end())) + 1;
  Tensor counts = filled(graph, DType::Float32, {tokens.dim(0), width}, 0);
  for (int64_t length = 1, first = 0; length < std::ssize(starts); ++length) {
    const int64_t begin = starts[length - 1];
    const int64_t end = starts[length];
    require(begin >= 0 && begin <= end && end <= std::ssize(pool) && (end - begin) % length == 0 &&
                first + (end - begin) / length <= std::ssize(columns),
            "expected ngram_counts that divide the pool into indexed n-grams, got ", node.ints_attr("ngram_counts"));
    if (begin < end && length >= node.int_attr("min_gram_length") && length <= node.int_attr("max_gram_length")) {
      const Tensor found = count_grams(tokens, {pool.data() + begin, pool.data() + end}, length, most_skips);
      const auto target = [&](const Index& at) { return Index{at[0], cast(Type::Index, column_of({at[1] + first}))}; };
      counts = graph.scatter(counts, found.shape(), target, found, Reducer::Sum);
    }
    first += (end - begin) / length;
  }
  enum class Mode : uint8_t { Tf, Idf, TfIdf };
  const auto mode = enum_attr<Mode>(node, "mode", {"TF", "IDF", "TFIDF"});
  if (mode == Mode::Idf) counts = elementwise(DType::Float32, counts, [](const Expr& count) { return min(count, 1); });
  if (mode != Mode::Tf && node.has_attr("weights")) {
    const Tensor weights = broadcast_to(real_table(graph, DType::Float32, node.floats_attr("weights")), {width});
    counts = elementwise(DType::Float32, {counts, weights}, [](const Exprs& v) { return v[0] * v[1]; });
  }
  return input.rank() == 1 ? take(counts, 0, 0) : counts;
}

Tensor array_feature_extractor(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Any, 1);
  const Tensor rows = x.rank() == 1 ? unsqueeze(x, 0) : x;
  const Tensor indices = typed_input(node, 1, Types::Indices);
  return gather(node, rows, reshape(indices, {indices.size()}), rows.rank() - 1);
}

Tensor binarizer(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Numbers);
  return elementwise(x.dtype(), x, [&](const Expr& value) {
    return (is_float(x.dtype()) ? value : cast(Type::F32, value)) > node.float_attr("threshold", 0);
  });
}

Tensor scaler(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Numbers, 1);
  const auto per_feature = [&](std::string_view name) {
    return broadcast_to(real_table(node.graph(), DType::Float32, node.floats_attr(name)), x.shape());
  };
  return elementwise(DType::Float32, {x, per_feature("offset"), per_feature("scale")},
                     [](const Exprs& v) { return (cast(Type::F32, v[0]) - v[1]) * v[2]; });
}

/// The keys or values of a LabelEncoder, from whichever attribute holds them.
Tensor labels_attr(const Node& node, const std::string& prefix) {
  Graph& graph = node.graph();
  if (node.has_attr(prefix + "_int64s")) return integer_table(graph, DType::Int64, node.ints_attr(prefix + "_int64s"));
  if (node.has_attr(prefix + "_floats")) return real_table(graph, DType::Float32, node.floats_attr(prefix + "_floats"));
  require(node.has_attr(prefix + "_tensor"), "expected numeric ", prefix, ", got strings or none");
  const Tensor labels = node.tensor_attr(prefix + "_tensor");
  return reshape(labels, {labels.size()});
}

Tensor label_encoder(const Node& node) {
  const Tensor keys = labels_attr(node, "keys");
  const Tensor values = labels_attr(node, "values");
  if (keys.shape() != values.shape())
    fail("expected a value for each key, got ", describe(values), " for ", describe(keys));
  const Tensor x = input_like(node, 0, keys);
  Expr fallback =
      is_float(values.dtype()) ? Expr(node.float_attr("default_float", -0.0)) : node.int_attr("default_int64", -1);
  if (node.has_attr("default_tensor")) fallback = reshape(node.tensor_attr("default_tensor"), {})({});
  const Tensor found =
      node.graph().reduce(Reducer::Max, DType::Int32, x.shape(), keys.shape(), [&](const Index& at, const Index& step) {
        const Expr both_nan = is_float(x.dtype()) ? is_nan(x(at)) && is_nan(keys(step)) : false;
        return select(eq(x(at), keys(step)) || both_nan, step[0], -1);
      });
  return elementwise(values.dtype(), found, [&](const Expr& position) {
    return select(position < 0, cast(values.type(), fallback), values({safe_position(position, keys.dim(0))}));
  });
}

/// The nodes of a TreeEnsemble. A place in a tree is a node's number, or -1 - n for leaf n.
class Forest {
 public:
  Forest(const Node& node, const Tensor& x)
      : node_(node), x_(x), count_(std::ssize(node.ints_attr("nodes_featureids"))) {
    leaf_count_ = std::ssize(node.ints_attr("leaf_targetids"));
    for (const std::string side : {"false", "true"}) {
      const Ints is_leaf = list("nodes_" + side + "leafs", 2);
      const Ints ids = list("nodes_" + side + "nodeids", std::max(count_, leaf_count_));
      for (int64_t i = 0; i < count_; ++i) {
        require(ids[i] < (is_leaf[i] != 0 ? leaf_count_ : count_), "expected branches within the ensemble, got ",
                ids[i]);
        branches_.push_back(is_leaf[i] != 0 ? -1 - ids[i] : ids[i]);
      }
    }
  }

  /// The leaf that each row reaches in each tree: [rows, trees].
  Tensor leaves() const {
    Graph& graph = node_.graph();
    Ints frontier = node_.ints_attr("tree_roots");
    for (const int64_t root : frontier)
      require(root >= 0 && root < count_, "expected roots among the nodes, got ", root);
    Tensor places = broadcast_to(integer_table(graph, DType::Int32, frontier), {x_.dim(0), frontier.size()});
    const Tensor branches = integer_table(graph, DType::Int32, branches_);
    const Tensor passes = outcomes();
    for (int64_t depth = 0; !frontier.empty(); ++depth) {
      require(depth < count_, "expected trees, got nodes that form a cycle");
      places = graph.map(DType::Int32, places.shape(), [&](const Index& at) {
        const Expr place = clamp(cast(Type::Index, places(at)), 0, count_ - 1);
        return select(places(at) < 0, places(at), branches({select(passes({at[0], place}), place + count_, place)}));
      });
      frontier = children(frontier);
    }
    return elementwise(DType::Int32, places, [](const Expr& place) { return -1 - place; });
  }

 private:
  static constexpr int kMember = 6;

  Ints list(const std::string& name, int64_t bound, std::optional<Ints> fallback = std::nullopt) const {
    const Ints values = node_.ints_attr(name, std::move(fallback));
    const auto fits = [&](int64_t value) { return value >= 0 && value < bound; };
    require(std::ssize(values) == count_ && std::all_of(values.begin(), values.end(), fits), "attribute \"", name,
            "\": expected ", count_, " values below ", bound);
    return values;
  }

  Ints children(const Ints& parents) const {
    std::vector<bool> is_child(count_);
    Ints result;
    for (const int64_t parent : parents) {
      for (const int64_t child : {branches_[parent], branches_[count_ + parent]}) {
        if (child >= 0 && !is_child[child]) result.push_back(child);
        if (child >= 0) is_child[child] = true;
      }
    }
    return result;
  }

  Tensor vector_attr(std::string_view name) const {
    const Tensor values = node_.tensor_attr(name);
    if (values.rank() != 1 || !values.dim(0).is(static_cast<double>(count_))) {
      fail("attribute \"", name, "\": expected ", count_, " values, got ", describe(values));
    }
    return values;
  }

  /// Whether `value` is in the set of a node. The sets follow each other, each ended by NaN.
  Expr is_member(const Tensor& values, const Tensor& modes, const Index& where) const {
    if (!node_.has_attr("membership_values")) return false;
    Graph& graph = node_.graph();
    const Tensor given = node_.tensor_attr("membership_values");
    const Tensor members = retyped(reshape(given, {given.size()}), x_.dtype());
    const auto running = [&](const Tensor& over, ElementFn flag) {
      return graph.scan(Reducer::Sum, DType::Int32, over.shape(), 0, flag);
    };
    const Tensor set_of_member = running(members, [&](const Index& at) { return is_nan(members(at)); });
    const Tensor sets_so_far = running(modes, [&](const Index& at) { return eq(modes(at), kMember); });
    const auto matches = [&](const Index& at, const Index& step) {
      return eq(values(at), members(step)) && eq(set_of_member(step) + 1, sets_so_far({at[1]}));
    };
    return graph.reduce(Reducer::Sum, DType::Int32, values.shape(), members.shape(), matches)(where) > 0;
  }

  /// Whether each row passes the test of each node: [rows, nodes].
  Tensor outcomes() const {
    Graph& graph = node_.graph();
    const Ints features = list("nodes_featureids", node_.symbols().pin(x_.dim(1)));
    const Tensor values = gather(node_, x_, integer_table(graph, DType::Int32, features), 1);
    const Tensor modes = retyped(vector_attr("nodes_modes"), DType::Int32);
    const Tensor splits = retyped(vector_attr("nodes_splits"), x_.dtype());
    const Tensor missing = integer_table(graph, DType::Bool, list("nodes_missing_value_tracks_true", 2, Ints(count_)));
    return graph.map(DType::Bool, values.shape(), [&](const Index& at) {
      const Expr value = values(at);
      const Expr split = splits({at[1]});
      const Exprs tests{value <= split, value<split, value >= split, value> split, eq(value, split), !eq(value, split),
                        is_member(values, modes, at)};
      return choose(modes({at[1]}), tests) || (is_nan(value) && missing({at[1]}));
    });
  }

  const Node& node_;
  Tensor x_;
  int64_t count_;
  int64_t leaf_count_ = 0;
  Ints branches_;  // all false branches, then all true ones
};

Tensor tree_ensemble(const Node& node) {
  Graph& graph = node.graph();
  const Tensor x = typed_input(node, 0, Types::Floats, 2);
  const Tensor leaves = Forest(node, x).leaves();
  const Tensor target_table = integer_table(graph, DType::Int32, node.ints_attr("leaf_targetids"));
  const Tensor targets = gather(node, target_table, leaves, 0);
  const Tensor weights = gather(node, reshape(node.tensor_attr("leaf_weights"), target_table.shape()), leaves, 0);
  const int64_t aggregate = node.int_attr("aggregate_function", 1);
  const int64_t transform = node.int_attr("post_transform", 0);
  require(aggregate >= 0 && aggregate <= 3, "attribute \"aggregate_function\": expected 0 to 3, got ", aggregate);
  require(transform >= 0 && transform <= 2, "attribute \"post_transform\": expected 0 to 2, got ", transform);
  const Reducer reducer = aggregate < 2 ? Reducer::Sum : aggregate == 2 ? Reducer::Min : Reducer::Max;
  // Finite, because the result is compared with it.
  const double largest = x.type() == Type::F64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const Expr nothing = clamp(identity_of(reducer, x.type()), -largest, largest);
  const auto vote = [&](const Index& at, const Index& tree) {
    return select(eq(targets({at[0], tree[0]}), at[1]), cast(x.type(), weights({at[0], tree[0]})), nothing);
  };
  const Tensor votes =
      graph.reduce(reducer, widened(x.dtype()), {x.dim(0), positive_attr(node, "n_targets")}, {leaves.dim(1)}, vote);
  const Tensor scores = elementwise(x.dtype(), votes, [&](const Expr& total) {
    const Expr score = select(eq(total, nothing), 0, aggregate == 0 ? total / leaves.dim(1) : total);
    return transform == 2 ? sigmoid(score) : score;
  });
  return transform == 1 ? softmax(x.dtype(), scores, {1}) : scores;
}

constexpr Operator kOperators[] = {
    {"TfIdfVectorizer", op<tf_idf_vectorizer>, "Integer tokens only."},
    {"ai.onnx.ml.ArrayFeatureExtractor", op<array_feature_extractor>},
    {"ai.onnx.ml.Binarizer", op<binarizer>},
    {"ai.onnx.ml.LabelEncoder", op<label_encoder>, "Numeric keys and values only."},
    {"ai.onnx.ml.Scaler", op<scaler>},
    {"ai.onnx.ml.TreeEnsemble", op<tree_ensemble>, "No SOFTMAX_ZERO or PROBIT transform."},
};

}  // namespace

Family classical_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
