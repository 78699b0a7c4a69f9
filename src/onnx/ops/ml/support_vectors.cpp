// Support vector machines, as LIBSVM defines them, and the distances that their radial kernel takes.
#include <algorithm>

#include "onnx/ops/families.h"
#include "onnx/ops/ml/scores.h"

namespace kiln::onnx::ops {
namespace {

constexpr int64_t kMaxClasses = 1 << 10;
/// LIBSVM allows 100. On random probabilities for 2 to 26 classes it needs 2 to 6, and no more than there are classes
/// + 1.
constexpr int64_t kMostSweeps = 6;

Tensor plus_rho(const Node& node, const Tensor& sums) {
  const Expr rho = vector_attr(node, "rho", 1)({0});
  return elementwise(DType::Float32, sums, [&](const Expr& sum) { return sum + rho; });
}

/// Of a machine without support vectors.
Tensor linear_scores(const Node& node, const Tensor& x, int64_t count) {
  return plus_rho(node, row_products(x, matrix_attr(node, "coefficients", count, x.dim(1))));
}

/// Expanding the square into a product would lose the distances of near points that are far from zero.
Tensor squared_distances(const Tensor& a, const Tensor& b) {
  return a.graph().reduce(Reducer::Sum, widened(a.dtype()), {a.dim(0), b.dim(0)}, {a.dim(1)},
                          [&](const Index& at, const Index& step) {
                            const Expr gap = a({at[0], step[0]}) - b({at[1], step[0]});
                            return gap * gap;
                          });
}

Tensor distances(const Node& node) {
  const Tensor a = typed_input(node, 0, Types::Floats, 2);
  const Tensor b = shaped_like(node, 1, a, Shape{node.input(1).dim(0), a.dim(1)});
  const bool is_squared = choice_attr(node, "metric", {"sqeuclidean", "euclidean"}) == 0;
  return elementwise(a.dtype(), squared_distances(a, b),
                     [&](const Expr& square) { return is_squared ? square : sqrt(square); });
}

/// The kernel of each row and each support vector.
Tensor kernel_values(const Node& node, const Tensor& x, int64_t count) {
  enum class Kernel : uint8_t { Linear, Polynomial, Radial, Sigmoid };
  const auto kernel = enum_attr<Kernel>(node, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<double> parameters = node.floats_attr("kernel_params", std::vector<double>());
  parameters.resize(3);
  const double gamma = parameters[0];
  const Tensor vectors = matrix_attr(node, "support_vectors", count, x.dim(1));
  if (kernel == Kernel::Radial) {
    return elementwise(DType::Float32, squared_distances(x, vectors),
                       [&](const Expr& distance) { return exp(distance * -gamma); });
  }
  const Tensor products = row_products(x, vectors);
  if (kernel == Kernel::Linear) return products;
  return elementwise(DType::Float32, products, [&](const Expr& product) {
    const Expr scaled = product * gamma + parameters[1];
    return kernel == Kernel::Sigmoid ? tanh(scaled) : pow(scaled, parameters[2]);
  });
}

Tensor svm_regressor(const Node& node) {
  const Tensor x = float_rows(node);
  const int64_t count = node.int_attr("n_supports", 0) == 0 ? 0 : positive_attr(node, "n_supports");
  const Tensor score = linear_scores(node, count == 0 ? x : kernel_values(node, x, count), 1);
  if (!flag_attr(node, "one_class")) return score;
  return elementwise(DType::Float32, score, [](const Expr& value) { return select(value > 0, 1.0, -1.0); });
}

/// The position of two different classes among the pairs (0, 1), (0, 2)... (1, 2)...
Expr pair_of(const Expr& a, const Expr& b, int64_t classes) {
  const Expr first = min(a, b);
  return clamp(first * (2 * classes - 1 - first) / 2 + max(a, b) - first - 1, 0, classes * (classes - 1) / 2 - 1);
}

/// [rows, pairs]: positive where the first class of the pair wins.
Tensor pair_decisions(const Node& node, const Tensor& x, const Ints& counts) {
  Graph& graph = node.graph();
  const int64_t classes = std::ssize(counts);
  Ints starts{0};
  for (const int64_t count : counts) {
    require(count >= 0 && count <= INT32_MAX - starts.back(), "attribute \"vectors_per_class\": expected counts, got ",
            counts);
    starts.push_back(starts.back() + count);
  }
  const int64_t total = starts.back();
  const Tensor kernels = kernel_values(node, x, total);
  const Tensor coefficients = matrix_attr(node, "coefficients", classes - 1, total);
  const Tensor start_of = integer_table(graph, DType::Int32, starts);
  // What the vectors of each class say against each of the other classes.
  const Tensor shares = graph.reduce(Reducer::Sum, DType::Float32, {x.dim(0), classes, classes - 1},
                                     {std::ranges::max(counts)}, [&](const Index& at, const Index& step) {
                                       const Expr vector = cast(Type::Index, start_of({at[1]})) + step[0];
                                       return select(vector < cast(Type::Index, start_of({at[1] + 1})),
                                                     kernels({at[0], vector}) * coefficients({at[2], vector}), 0);
                                     });
  Ints firsts;
  Ints seconds;
  for (int64_t first = 0; first < classes; ++first) {
    for (int64_t second = first + 1; second < classes; ++second) {
      firsts.push_back(first);
      seconds.push_back(second);
    }
  }
  const Tensor first_of = integer_table(graph, DType::Int32, firsts);
  const Tensor second_of = integer_table(graph, DType::Int32, seconds);
  const Tensor rho = vector_attr(node, "rho", std::ssize(firsts));
  return graph.map(DType::Float32, {x.dim(0), firsts.size()}, [&](const Index& at) {
    const Expr first = cast(Type::Index, first_of({at[1]}));
    const Expr second = cast(Type::Index, second_of({at[1]}));
    return shares({at[0], first, second - 1}) + shares({at[0], second, first}) + rho({at[1]});
  });
}

Tensor votes_of(const Tensor& decisions, int64_t classes) {
  return decisions.graph().reduce(Reducer::Sum, DType::Int32, {decisions.dim(0), classes}, {classes},
                                  [&](const Index& at, const Index& other) {
                                    const Expr first_wins = decisions({at[0], pair_of(at[1], other[0], classes)}) > 0;
                                    return select(first_wins, at[1] < other[0], other[0] < at[1]);
                                  });
}

/// [rows, classes, classes]: the matrix Q of Wu, Lin and Weng's second method, whose p'Qp the probabilities p minimise.
Tensor coupling_matrix(const Node& node, const Tensor& decisions, int64_t classes) {
  Graph& graph = node.graph();
  const int64_t pairs = classes * (classes - 1) / 2;
  const Tensor chances =
      elementwise(DType::Float32, {decisions, vector_attr(node, "prob_a", pairs), vector_attr(node, "prob_b", pairs)},
                  [](const Exprs& v) { return clamp(sigmoid(-(v[0] * v[1] + v[2])), 1e-7, 1 - 1e-7); });
  const auto beats = [&](const Expr& row, const Expr& winner, const Expr& loser) {
    const Expr chance = chances({row, pair_of(winner, loser, classes)});
    return select(winner < loser, chance, select(loser < winner, 1 - chance, 0));
  };
  const Tensor diagonal = graph.reduce(Reducer::Sum, DType::Float32, {decisions.dim(0), classes}, {classes},
                                       [&](const Index& at, const Index& other) {
                                         const Expr defeat = beats(at[0], other[0], at[1]);
                                         return defeat * defeat;
                                       });
  return graph.map(DType::Float32, {decisions.dim(0), classes, classes}, [&](const Index& at) {
    return select(eq(at[1], at[2]), diagonal({at[0], at[1]}), -beats(at[0], at[1], at[2]) * beats(at[0], at[2], at[1]));
  });
}

/// LIBSVM stops its search when it is near the minimum, so the same results take the same steps.
Tensor coupled_probabilities(const Tensor& q, int64_t classes) {
  Graph& graph = q.graph();
  const Expr& rows = q.dim(0);
  const auto over_classes = [&](Reducer reducer, const Shape& shape, TermFn term) {
    return graph.reduce(reducer, DType::Float32, shape, {classes}, term);
  };
  Tensor p = filled(graph, DType::Float32, {rows, classes}, 1.0 / static_cast<double>(classes));
  for (int64_t sweep = 0; sweep < std::min(classes + 1, kMostSweeps); ++sweep) {
    const Tensor qp = over_classes(Reducer::Sum, p.shape(), [&](const Index& at, const Index& step) {
      return q({at[0], at[1], step[0]}) * p({at[0], step[0]});
    });
    const Tensor pqp = over_classes(Reducer::Sum, {rows}, [&](const Index& at, const Index& step) {
      return p({at[0], step[0]}) * qp({at[0], step[0]});
    });
    const Tensor error = over_classes(
        Reducer::Max, {rows}, [&](const Index& at, const Index& step) { return abs(qp({at[0], step[0]}) - pqp(at)); });
    // Each step is one map of all three: p, then Qp, then p'Qp.
    Tensor state = graph.map(DType::Float32, {rows, 2 * classes + 1}, [&](const Index& at) {
      return select(at[1] < classes, p(at), select(at[1] < 2 * classes, qp({at[0], at[1] - classes}), pqp({at[0]})));
    });
    for (int64_t i = 0; i < classes; ++i) {
      state = graph.map(DType::Float32, state.shape(), [&](const Index& at) {
        const Expr own = q({at[0], i, i});
        const Expr slope = state({at[0], classes + i});
        const Expr change = (state({at[0], 2 * classes}) - slope) / own;
        const Expr is_last = eq(at[1], 2 * classes);
        const Expr factor = select(at[1] < classes, cast(Type::F32, eq(at[1], i)),
                                   select(is_last, change * own + 2 * slope, q({at[0], i, at[1] - classes})));
        return (state(at) + change * factor) / select(is_last, (1 + change) * (1 + change), 1 + change);
      });
    }
    p = graph.map(DType::Float32, p.shape(), [&](const Index& at) {
      return select(error({at[0]}) < 0.005 / static_cast<double>(classes), p(at), state(at));
    });
  }
  return p;
}

Tensors svm_classifier(const Node& node) {
  const Tensor x = float_rows(node);
  const Tensor labels = labels_attr(node, "classlabels_ints");
  const int64_t classes = node.symbols().pin(labels.size());
  const Transform transform = transform_attr(node);
  const auto best = [&](const Tensor& scores) {
    return labels_at(labels, position_of(Reducer::Max, scores, 1, false, false));
  };
  const Ints counts = node.ints_attr("vectors_per_class", Ints());
  if (std::ranges::count(counts, 0) == std::ssize(counts)) {
    const Tensor scores = linear_scores(node, x, classes);
    return {best(scores), transformed_targets(scores, transform)};
  }
  require(std::ssize(counts) == classes && classes >= 2 && classes <= kMaxClasses, "expected 2 to ", kMaxClasses,
          " classes and vectors_per_class for each, got ", classes, " and ", counts.size());
  const Tensor decisions = pair_decisions(node, x, counts);
  const Tensor label = best(votes_of(decisions, classes));
  if (!node.floats_attr("prob_a", std::vector<double>()).empty())
    return {label, transformed(coupled_probabilities(coupling_matrix(node, decisions, classes), classes), transform)};
  return {label, classes == 2 ? both_classes(decisions, transform, transform != Transform::None)
                              : transformed(decisions, transform)};
}

constexpr Operator kOperators[] = {
    {"ai.onnx.ml.SVMClassifier", op<svm_classifier>, "Probabilities take up to 6 kernels for each class."},
    {"ai.onnx.ml.SVMRegressor", op<svm_regressor>},
    {"com.microsoft.CDist", op<distances>},
};

}  // namespace

Family support_vector_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
