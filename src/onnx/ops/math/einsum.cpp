#include <algorithm>

#include "onnx/ops/families.h"

namespace kiln::onnx::ops {
namespace {

// A label is a letter's code. The axes under an ellipsis have negative labels, with -1 the last.
using Labels = std::vector<int>;

struct Term {
  Tensor tensor;
  Labels labels;
};

/// The ellipsis, if there is one, stands for `ellipsis_rank(letter count)` axes.
Labels parse_labels(std::string_view text, FunctionRef<int(int)> ellipsis_rank) {
  const size_t dots = text.find("...");
  const int letters = static_cast<int>(text.size()) - (dots == std::string_view::npos ? 0 : 3);
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == dots) {
      for (int label = -ellipsis_rank(letters); label < 0; ++label) labels.push_back(label);
      i += 2;
      continue;
    }
    const int lower = text[i] | 0x20;
    require(lower >= 'a' && lower <= 'z', "expected letters and at most one ellipsis in a term, got \"", text, '"');
    labels.push_back(text[i]);
  }
  return labels;
}

class Equation {
 public:
  explicit Equation(const Node& node) : symbols_(node.symbols()) {
    std::string text = node.string_attr("equation");
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    const std::string operands = text.substr(0, arrow) + ',';
    const auto count = std::count(operands.begin(), operands.end(), ',');
    require(count == node.input_count(), "expected ", count, " inputs for \"", text, "\", got ", node.input_count());
    for (size_t start = 0; start < operands.size(); start = operands.find(',', start) + 1) {
      add_term(input_like(node, static_cast<int>(terms.size()), typed_input(node, 0, Types::Numbers)),
               operands.substr(start, operands.find(',', start) - start));
    }
    if (arrow == std::string::npos) {
      for (const auto& [label, size] : sizes_) {
        if (label < 0 || std::count(operands.begin(), operands.end(), label) == 1) output.push_back(label);
      }
      return;
    }
    output = parse_labels(text.substr(arrow + 2), [&](int) { return sizes_.empty() ? 0 : -sizes_.begin()->first; });
    for (const int label : output) {
      require(sizes_.contains(label) && std::count(output.begin(), output.end(), label) == 1,
              "expected distinct output letters that the inputs use, got \"", text, '"');
    }
  }

  /// The product of one or two terms, summed over every label that is not kept.
  Term combine(DType dtype, const std::vector<Term>& factors, const Labels& kept) const {
    Labels summed;
    for (const Term& factor : factors) {
      for (const int label : factor.labels) {
        if (!contains(kept, label) && !contains(summed, label)) summed.push_back(label);
      }
    }
    const auto element = [&](const Term& term, const Index& at, const Index& step) {
      Index index;
      for (const int label : term.labels) {
        const Labels& list = contains(kept, label) ? kept : summed;
        index.push_back((contains(kept, label) ? at : step)[std::find(list.begin(), list.end(), label) - list.begin()]);
      }
      return broadcast_at(term.tensor, index);
    };
    const auto left = [&](const Index& at, const Index& step) { return element(factors.front(), at, step); };
    const auto right = [&](const Index& at, const Index& step) { return element(factors.back(), at, step); };
    Graph& graph = factors[0].tensor.graph();
    if (summed.empty()) {
      const auto whole = [&](const Index& at) {
        return factors.size() == 1 ? left(at, {}) : left(at, {}) * right(at, {});
      };
      return {graph.map(dtype, shape_of(kept), whole), kept};
    }
    return {factors.size() == 1 ? graph.reduce(Reducer::Sum, dtype, shape_of(kept), shape_of(summed), left)
                                : graph.contract(dtype, shape_of(kept), shape_of(summed), left, right),
            kept};
  }

  std::vector<Term> terms;
  Labels output;

 private:
  void add_term(const Tensor& x, const std::string& text) {
    const Labels labels = parse_labels(text, [&](int letters) { return x.rank() - letters; });
    if (std::ssize(labels) != x.rank()) fail("expected a tensor that fits the term \"", text, "\", got ", describe(x));
    for (int axis = 0; axis < x.rank(); ++axis) {
      Expr& size = sizes_.try_emplace(labels[axis], 1).first->second;
      size = broadcast_shapes(symbols_, {size}, {x.dim(axis)})[0];
    }
    terms.push_back({x, labels});
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const int label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  Symbols& symbols_;
  std::map<int, Expr> sizes_;
};

Tensor einsum(const Node& node) {
  const Equation equation(node);
  const std::vector<Term>& terms = equation.terms;
  const DType dtype = terms[0].tensor.dtype();
  if (terms.size() == 1) return equation.combine(dtype, terms, equation.output).tensor;
  Term result = terms[0];
  for (size_t next = 1; next + 1 < terms.size(); ++next) {
    const auto is_needed = [&](int label) {
      const auto uses = [&](const Term& term) { return contains(term.labels, label); };
      return contains(equation.output, label) || std::any_of(&terms[next + 1], terms.data() + terms.size(), uses);
    };
    Labels kept;
    for (const Labels& labels : {result.labels, terms[next].labels}) {
      for (const int label : labels) {
        if (is_needed(label) && !contains(kept, label)) kept.push_back(label);
      }
    }
    result = equation.combine(widened(dtype), {result, terms[next]}, kept);
  }
  return equation.combine(dtype, {result, terms.back()}, equation.output).tensor;
}

constexpr Operator kOperators[] = {{"Einsum", op<einsum>}};

}  // namespace

Family einsum_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
