// Between tokens, categories or labels and their numbers.
#include <algorithm>
#include <numeric>

#include "onnx/ops/families.h"
#include "onnx/ops/ml/scores.h"
#include "onnx/read/vocabulary.h"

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
  const bool has_strings = node.input(0).dtype() == DType::String;
  const Types types = has_strings ? Types::Any : Types::Indices;
  const Tensor input = ranked_input(node, 0, types, 1);
  const Tensor tokens = input.rank() == 1 ? unsqueeze(input, 0) : typed_input(node, 0, types, 2);
  const Ints pool = has_strings ? node.codes_attr("pool_strings") : node.ints_attr("pool_int64s");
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

/// The position of each element among `keys`, or -1.
Tensor positions_among(const Tensor& x, const Tensor& keys) {
  return x.graph().reduce(Reducer::Max, DType::Int32, x.shape(), keys.shape(), [&](const Index& at, const Index& step) {
    const Expr both_nan = is_float(x.dtype()) ? is_nan(x(at)) && is_nan(keys(step)) : false;
    return select(eq(x(at), keys(step)) || both_nan, step[0], -1);
  });
}

Tensor look_up(const Node& node, const Tensor& keys, const Tensor& values) {
  if (keys.shape() != values.shape())
    fail("expected a value for each key, got ", describe(values), " for ", describe(keys));
  Expr fallback = values.dtype() == DType::String ? Expr(node.code_attr("default_string", Vocabulary::kUnused))
                  : is_float(values.dtype())      ? Expr(node.float_attr("default_float", -0.0))
                                                  : Expr(node.int_attr("default_int64", -1));
  if (node.has_attr("default_tensor")) {
    const Tensor given = node.tensor_attr("default_tensor");
    require((given.dtype() == DType::String) == (values.dtype() == DType::String),
            "attribute \"default_tensor\": expected ", values.dtype(), ", got ", given.dtype());
    fallback = reshape(given, {})({});
  }
  return elementwise(values.dtype(), positions_among(input_like(node, 0, keys), keys), [&](const Expr& position) {
    return select(position < 0, cast(values.type(), fallback), values({safe_position(position, keys.dim(0))}));
  });
}

/// From strings to integers or back, by the type of the input.
Tensor look_up_either_way(const Node& node, const Ints& codes, const Ints& numbers) {
  const Tensor strings = integer_table(node.graph(), DType::String, codes);
  const Tensor integers = integer_table(node.graph(), DType::Int64, numbers);
  return node.input(0).dtype() == DType::String ? look_up(node, strings, integers) : look_up(node, integers, strings);
}

Tensor category_mapper(const Node& node) {
  return look_up_either_way(node, node.codes_attr("cats_strings"), node.ints_attr("cats_int64s"));
}

/// The keys or values of a LabelEncoder, from whichever attribute holds them.
Tensor entries_attr(const Node& node, const std::string& prefix) {
  Graph& graph = node.graph();
  if (node.has_attr(prefix + "_int64s")) return integer_table(graph, DType::Int64, node.ints_attr(prefix + "_int64s"));
  if (node.has_attr(prefix + "_floats")) return real_table(graph, DType::Float32, node.floats_attr(prefix + "_floats"));
  if (node.has_attr(prefix + "_strings"))
    return integer_table(graph, DType::String, node.codes_attr(prefix + "_strings"));
  const Tensor entries = node.tensor_attr(prefix + "_tensor");
  return reshape(entries, {entries.size()});
}

Tensor label_encoder(const Node& node) {
  if (!node.has_attr("classes_strings")) return look_up(node, entries_attr(node, "keys"), entries_attr(node, "values"));
  const Ints codes = node.codes_attr("classes_strings");
  Ints positions(codes.size());
  std::iota(positions.begin(), positions.end(), 0);
  return look_up_either_way(node, codes, positions);
}

Tensor one_hot_encoder(const Node& node) {
  const Tensor categories = labels_attr(node, "cats_int64s", "cats_strings");
  const Tensor x = categories.dtype() == DType::String ? input_like(node, 0, categories)
                                                       : retyped(typed_input(node, 0, Types::Numbers), DType::Int64);
  if (!flag_attr(node, "zeros", true))
    node.check_range(positions_among(x, categories), "only known categories, which are numbered", 0,
                     categories.size() - 1);
  return node.graph().map(DType::Float32, joined(x.shape(), categories.shape()),
                          [&](const Index& at) { return eq(x(head(at, x.rank())), categories({at.back()})); });
}

/// Kiln has no maps, so the matrix stands for them. The load gives its columns their labels.
Tensor zip_map(const Node& node) {
  const Tensor scores = float_rows(node);
  const Expr count = labels_attr(node, "classlabels_int64s").size();
  if (!node.symbols().equal(scores.dim(1), count))
    fail("expected a column for each of ", count, " labels, got ", describe(scores));
  return scores;
}

constexpr Operator kOperators[] = {
    {"TfIdfVectorizer", op<tf_idf_vectorizer>},
    {"ai.onnx.ml.CategoryMapper", op<category_mapper>},
    {"ai.onnx.ml.LabelEncoder", op<label_encoder>},
    {"ai.onnx.ml.OneHotEncoder", op<one_hot_encoder>},
    {"ai.onnx.ml.ZipMap", op<zip_map>, "Gives [a matrix](models.md#scikit-learn-lightgbm-and-xgboost)."},
};

}  // namespace

Family encoder_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
