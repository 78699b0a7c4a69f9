// Engram: a memory that is looked up by hashes of the last few tokens, and gated into the residual stream.
#include "onnx/ops/families.h"
#include "onnx/ops/llm/sequences.h"
#include "onnx/ops/nn/normalization.h"

namespace kiln::onnx::ops {
namespace {

constexpr int kLongestNgram = 64;

Tensors engram_gate(const Node& node) {
  const Tensor key = ranked_input(node, 0, Types::Floats, 3);
  const int axis = key.rank() - 2;
  const DType wide = widened(key.dtype());
  const auto normalized = [&](DType dtype, const Tensor& x, int position) {
    return rms_normalized(dtype, x, shaped_like(node, position, key, tail(key.shape(), axis)),
                          node.float_attr("epsilon", 1e-5F));
  };
  const Tensor terms = elementwise(wide, {normalized(wide, key, 3), normalized(wide, shaped_like(node, 1, key), 4)},
                                   [](const Exprs& v) { return v[0] * v[1]; });
  const Tensor value = unsqueeze(shaped_like(node, 2, key, removed(key.shape(), axis)), axis);
  const Tensor gated = elementwise(key.dtype(), {reduce(Reducer::Sum, terms, {axis + 1}), value}, [&](const Exprs& v) {
    const Expr root = sqrt(max(abs(v[0]) / sqrt(cast(v[0].type(), key.dim(-1))), 1e-6));
    return sigmoid(select(v[0] < 0, -root, select(v[0] > 0, root, 0))) * v[1];
  });
  return {gated, node.wants_output(1) ? normalized(key.dtype(), gated, 5) : gated};
}

/// The packed form has the offsets as input 3, and so the rest one later.
Tensors ngram_hashes(const Node& node) {
  Graph& graph = node.graph();
  const int shift = node.op_type().ends_with("VarlenNGramHashMapping") ? 1 : 0;
  const Tensor ids = typed_input(node, 0, Types::Indices, 2 - shift);
  const Sequences sequences =
      shift > 0 ? Sequences::from_offsets(node, 3, ids.dim(0)) : Sequences(node, ids.dim(0), ids.dim(1));
  const int64_t kept = positive_attr(node, "max_ngram_size") - 1;
  const Tensor multipliers = input_like(node, 1, ids, 1);
  if (kept < 1 || kept >= kLongestNgram || !node.symbols().decide(multipliers.dim(0) > kept)) {
    fail("expected max_ngram_size from 2 to 64 and as many multipliers, got ", kept + 1, " and ",
         describe(multipliers));
  }
  const int64_t heads = positive_attr(node, "n_head_per_ngram");
  const Tensor sizes = shaped_like(node, 2, ids, Shape{kept * heads});
  node.check_range(sizes, "vocab_sizes", 1, INT32_MAX);
  const Shape state{sequences.count(), kept};
  const Expr pad = cast(ids.type(), node.int_attr("pad_id"));
  const bool has_end = node.has_input(5 + shift);
  const Expr blank = has_end ? cast(ids.type(), scalar_input(node, 5 + shift, Types::Indices)) : pad;
  const Tensor past =
      node.has_input(3 + shift) ? shaped_like(node, 3 + shift, ids, state) : filled(graph, ids.dtype(), state, blank);
  const Tensor segments = reshape(node.has_input(6 + shift) ? shaped_input(node, 6 + shift, Types::Indices, ids.shape())
                                                            : filled(graph, DType::Int32, ids.shape(), 0),
                                  {ids.size()});
  const Tensor past_segments = node.has_input(8) ? shaped_like(node, 8, segments, state) : Tensor();
  const Tensor flat = reshape(ids, {ids.size()});
  // Places before 0 are in the past.
  const auto history = [&](const Tensor& before, const Tensor& fresh, const Expr& sequence, const Expr& place) {
    const Expr now = fresh({sequences.token(sequence, max(place, 0))});
    return before ? select(place < 0, before({sequence, place + kept}), now) : now;
  };
  const Tensor hashes = graph.map(ids.dtype(), {ids.size(), kept * heads}, [&](const Index& at) {
    const Expr sequence = sequences.owner(at[0]);
    const Expr place = sequences.place(at[0]);
    Expr mix = flat({at[0]}) * multipliers({0});
    Expr is_cut = false;
    for (int back = 1; back <= kept; ++back) {
      const Expr id = history(past, flat, sequence, place - back);
      if (has_end && flag_attr(node, "reset_on_eos")) is_cut = is_cut || eq(id, blank);
      is_cut = is_cut || !eq(history(past_segments, segments, sequence, place - back), segments({at[0]}));
      mix = select(at[1] / heads + 1 < back, mix, mix ^ (select(is_cut, blank, id) * multipliers({back})));
    }
    const Expr rest = mix % sizes({at[1]});
    const Expr offset = node.has_input(4 + shift) ? shaped_like(node, 4 + shift, sizes)({at[1]}) : 0;
    return select(rest < 0, rest + sizes({at[1]}), rest) + offset;
  });
  const auto last = [&](const Tensor& before, const Tensor& fresh) {
    return graph.map(fresh.dtype(), state, [&](const Index& at) {
      return history(before, fresh, at[0], sequences.length(at[0]) - kept + at[1]);
    });
  };
  const auto after_token = [&](const Index& at) { return history(past, flat, at[0], at[1] + 1 - kept + at[2]); };
  return {reshape(hashes, joined(ids.shape(), {kept * heads})), last(past, flat), last(past_segments, segments),
          sequences.captured(9, ids.dtype(), {kept}, after_token, pad)};
}

constexpr Operator kOperators[] = {
    {"com.microsoft.EngramGate", op<engram_gate>},
    {"com.microsoft.NGramHashMapping", op<ngram_hashes>},
    {"com.microsoft.VarlenNGramHashMapping", op<ngram_hashes>},
};

}  // namespace

Family engram_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
