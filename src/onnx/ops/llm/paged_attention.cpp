// Attention that finds its keys through tables: the blocks of a paged cache, and each token's own selection.
#include "onnx/ops/families.h"
#include "onnx/ops/llm/heads.h"
#include "onnx/ops/llm/sequences.h"

namespace kiln::onnx::ops {
namespace {

constexpr int kNone = 99;

/// Where an operator has its inputs. Those that come in pairs are neighbours.
struct Layout {
  bool is_paged;
  int lengths;
  int rotation;
  int sink;
  int norms;
  int slots = kNone;
  int positions = kNone;
  int scales = kNone;
  int selection = kNone;
  int auxiliary = kNone;
};

/// A paged cache is [blocks, places, heads, size], and any other [sequences, heads, places, size].
class TabledAttention {
 public:
  TabledAttention(const Node& node, const Layout& layout)
      : node_(node),
        layout_(layout),
        input_(typed_input(node, 0, Types::Floats, layout.is_paged ? 2 : 3)),
        tokens_(product(head(input_.shape(), input_.rank() - 1))),
        sequences_(layout.is_paged ? Sequences::from_offsets(node, 5, tokens_)
                                   : Sequences(node, input_.dim(0), input_.dim(1))),
        parts_(grouped_operands(node, {1, tokens_}, layout.norms)),
        window_(node.int_attr("local_window_size", -1)),
        is_causal_(strict_flag_attr(node, "is_causal", true)) {
    require(!node.has_input(layout.scales), "a quantised cache is not supported");
    choice_attr(node, "kv_cache_layout", {"SEPARATE"});
    choice_attr(node, "auxiliary_cache_layout", {"contiguous"});
    read_caches();
    write_caches();
    if (layout.selection != kNone) select_keys();
  }

  /// Tokens share their keys, and so a row of the batch, only in even sequences without a selection.
  Tensors outputs() const {
    const Expr each = sequences_.is_even() && !selected_ ? sequences_.length(0) : 1;
    const Expr rows = each.is(1) ? tokens_ : sequences_.count();
    const Expr& heads = parts_[0].dim(1);
    const Expr& size = parts_[0].dim(3);
    const Tensor query = moved(parts_[0], {rows, heads, each, size},
                               [&](const Index& at) { return Index{0, at[1], at[0] * each + at[2], at[3]}; });
    const auto gathered = [&](int which) {
      // With a head for each of the query's, no element is read twice, so the compiler stores none.
      const Shape shape{rows, each.is(1) ? heads : parts_[1].dim(1), selected_ ? selected_.dim(1) : capacity_, size};
      return node_.graph().map(input_.dtype(), shape, [&](const Index& at) {
        const Expr sequence = each.is(1) ? sequences_.owner(at[0]) : at[0];
        // Places that hold no token may hold NaN, which a weight of 0 would pass on.
        const Expr place = selected_ ? cast(Type::Index, selected_({at[0], at[2]})) : min(at[2], total(sequence) - 1);
        Index source = cell(sequence, at[1] / (shape[1] / parts_[1].dim(1)), place, at[3]);
        source[0] = clamp(source[0], 0, caches_[which].dim(0) - 1);
        Expr element = caches_[which](source);
        if (!auxiliary_.empty()) {
          const Tensor& other = auxiliary_[which];
          element =
              select(at[2] < local_, element, other({sequence, at[1] / (heads / other.dim(1)), max(place, 0), at[3]}));
        }
        return selected_ ? select(place < 0, 0, element) : element;
      });
    };
    const double scale = score_scale(node_, query);
    const auto logit = [&](const Index& at, const Expr& product) {
      const Expr sequence = each.is(1) ? sequences_.owner(at[0]) : at[0];
      const Expr now = position(sequence, each.is(1) ? sequences_.place(at[0]) : at[2]);
      const Expr visible =
          selected_ ? selected_({at[0], at[3]}) >= 0 : is_before_end(sequence, now, at[3]) && is_recent(now, at[3]);
      return masked(visible, soft_capped(product * scale, node_.float_attr("softcap", 0)));
    };
    const Tensor sink = sink_input(node_, layout_.sink, query);
    const Tensor y =
        attention(query, gathered(0), gathered(1), logit, sink, sink ? EmptyRows::GiveNan : EmptyRows::GiveZeros)
            .output;
    return {reshape(merge_heads(y), replaced(input_.shape(), input_.rank() - 1, heads * size)), caches_[0], caches_[1]};
  }

 private:
  void read_caches() {
    const Expr& count = sequences_.count();
    Shape shape{count, parts_[1].dim(1), 0, parts_[1].dim(3)};
    if (layout_.is_paged) {
      shape = joined(head(input_like(node_, 3, input_, 4).shape(), 2), {shape[1], shape[3]});
      table_ = shaped_input(node_, 7, Types::Indices, {count, typed_input(node_, 7, Types::Any, 2).dim(1)});
      block_ = shape[1];
      capacity_ = table_.dim(1) * block_;
    } else {
      capacity_ = shape[2] = node_.has_input(3) ? input_like(node_, 3, input_, 4).dim(2) : size_input(node_, 10);
    }
    require(node_.symbols().decide(capacity_ > 0 && shape[0] > 0), "input 3: expected room for a token, got none");
    for (int i = 3; i < 5; ++i) {
      caches_.push_back(table_ || node_.has_input(3) ? shaped_like(node_, i, input_, shape)
                                                     : filled(node_.graph(), input_.dtype(), shape, 0));
    }
    const Tensor lengths = shaped_input(node_, layout_.lengths, Types::Indices, {count});
    node_.check_range(lengths, "past lengths", table_ ? 0 : sequences_.length(0) - 1, capacity_);
    totals_ = node_.graph().map(DType::Int32, {count},
                                [&](const Index& at) { return lengths(at) + (table_ ? sequences_.length(at[0]) : 1); });
    node_.check_range(totals_, "total lengths", 0, capacity_);
    if (layout_.selection != kNone) return;
    const Tensor used = node_.graph().map(DType::Int32, table_.shape(), [&](const Index& at) {
      return select(at[1] * block_ < total(at[0]), table_(at), 0);
    });
    // Blocks that have left a window may be given back.
    node_.check_range(used, "blocks", window_ > 0 ? -1 : 0, shape[0] - 1);
  }

  void write_caches() {
    Graph& graph = node_.graph();
    if (flag_attr(node_, "do_rotary")) {
      Rotation rotation = rotation_inputs(node_, layout_.rotation, 2, 0, flag_attr(node_, "rotary_interleaved"));
      if (flag_attr(node_, "rotary_offset")) rotation.offset = positive_attr(node_, "rotary_offset");
      const Tensor positions =
          node_.has_input(layout_.positions)
              ? reshape(shaped_input(node_, layout_.positions, Types::Indices, head(input_.shape(), 2)), {tokens_})
              : graph.map(DType::Int32, {tokens_}, [&](const Index& at) { return position_of(at[0]); });
      for (int i = 0; i < 2; ++i) parts_[i] = rotate_at(node_, parts_[i], rotation, positions);
    }
    const Tensor slots = optional_shaped_input(node_, layout_.slots, Types::Indices, {tokens_});
    const auto target = [&](const Index& at) {
      if (!slots) return cell(sequences_.owner(at[2]), at[1], position_of(at[2]), at[3]);
      const Expr slot = cast(Type::Index, slots({at[2]}));
      return Index{slot / block_, slot % block_, at[1], at[3]};
    };
    for (int i = 0; i < 2; ++i) caches_[i] = graph.scatter(caches_[i], parts_[i + 1].shape(), target, parts_[i + 1]);
  }

  void select_keys() {
    const Tensor indices = shaped_input(node_, layout_.selection, Types::Indices,
                                        {tokens_, typed_input(node_, layout_.selection, Types::Any, 2).dim(1)});
    const Tensor counts = shaped_input(node_, layout_.selection + 1, Types::Indices, {tokens_});
    const bool has_local = choice_attr(node_, "attention_mode", {"selected_only", "local_plus_selected"}) == 1;
    const bool is_windowed = window_ > 0 && is_causal_;
    local_ = !has_local ? 0 : is_windowed ? min(window_, capacity_) : capacity_;
    Tensor lengths;
    if (choice_attr(node_, "selected_kv_source", {"main", "auxiliary"}) == 1) {
      const Tensor keys = input_like(node_, layout_.auxiliary, input_, 4);
      shaped_like(node_, layout_.auxiliary, keys,
                  Shape{sequences_.count(), keys.dim(1), keys.dim(2), parts_[0].dim(3)});
      const bool is_shared = flag_attr(node_, "auxiliary_kv_shared") && !node_.has_input(layout_.auxiliary + 1);
      for (const Tensor& x : {keys, is_shared ? keys : shaped_like(node_, layout_.auxiliary + 1, keys)}) {
        auxiliary_.push_back(table_ ? transpose(x, {0, 2, 1, 3}) : x);
      }
      divide_exactly(node_, "num_heads", parts_[0].dim(1), auxiliary_[0].dim(1));
      if (table_) lengths = shaped_input(node_, 13, Types::Indices, {sequences_.count()});
    }
    selected_ = node_.graph().map(DType::Int32, {tokens_, local_ + indices.dim(1)}, [&](const Index& at) {
      const Expr sequence = sequences_.owner(at[0]);
      const Expr now = position_of(at[0]);
      const Expr is_local = at[1] < local_;
      const Expr chosen = cast(Type::Index, indices({at[0], max(at[1] - local_, 0)}));
      const Expr place = select(is_local, is_windowed ? now - at[1] : at[1], chosen);
      Expr visible = is_before_end(sequence, now, place);
      if (table_) visible = visible && is_inside(cell(sequence, 0, place, 0)[0], caches_[0].dim(0));
      Expr is_new = has_local ? visible && !is_recent(now, place) : visible;
      if (!auxiliary_.empty()) {
        const Expr& room = auxiliary_[0].dim(2);
        is_new = place < (lengths ? index_at(lengths, {sequence}, room) : room);
      }
      visible =
          select(is_local, visible && is_recent(now, place), is_new && at[1] - local_ < index_at(counts, {at[0]}));
      return select(visible, max(place, -1), -1);
    });
  }

  /// The index into a cache. Its block is out of range where the table's is.
  Index cell(const Expr& sequence, const Expr& head, const Expr& position, const Expr& element) const {
    const Expr place = clamp(position, 0, capacity_ - 1);
    if (!table_) return {sequence, head, place, element};
    return {cast(Type::Index, table_({sequence, place / block_})), place % block_, head, element};
  }

  Expr total(const Expr& sequence) const { return index_at(totals_, {sequence}, capacity_); }
  Expr position(const Expr& sequence, const Expr& place) const {
    return total(sequence) - sequences_.length(sequence) + place;
  }
  Expr position_of(const Expr& token) const { return position(sequences_.owner(token), sequences_.place(token)); }
  Expr is_before_end(const Expr& sequence, const Expr& now, const Expr& then) const {
    return then < (is_causal_ ? now + 1 : total(sequence));
  }
  Expr is_recent(const Expr& now, const Expr& then) const { return window_ > 0 ? then > now - window_ : true; }

  const Node& node_;
  const Layout& layout_;
  Tensor input_;
  Expr tokens_;
  Sequences sequences_;
  Tensors parts_;  // the query, key and value, as [1, heads, tokens, size]
  int64_t window_;
  bool is_causal_;
  Tensors caches_;
  Tensor table_;
  Expr block_;
  Expr capacity_;  // of one sequence
  Tensor totals_;
  /// [tokens, keys]: the places that each reads, or -1. The first `local_` are its window's, and the rest are in
  /// `auxiliary_` if there is any.
  Tensor selected_;
  Expr local_;
  Tensors auxiliary_;
};

Tensors tabled_attention(const Node& node) {
  static constexpr Layout kPaged{
      .is_paged = true, .lengths = 6, .rotation = 8, .sink = 11, .norms = 12, .slots = 10, .scales = 14};
  static constexpr Layout kSparsePaged{.is_paged = true,
                                       .lengths = 6,
                                       .rotation = 14,
                                       .sink = 16,
                                       .norms = 17,
                                       .slots = 8,
                                       .scales = 19,
                                       .selection = 9,
                                       .auxiliary = 11};
  static constexpr Layout kSparse{.is_paged = false,
                                  .lengths = 9,
                                  .rotation = 11,
                                  .sink = 16,
                                  .norms = 14,
                                  .positions = 13,
                                  .selection = 7,
                                  .auxiliary = 5};
  const std::string_view name = node.op_type();
  return TabledAttention(node, name.ends_with("SparseAttention")        ? kSparse
                               : name.ends_with("SparsePagedAttention") ? kSparsePaged
                                                                        : kPaged)
      .outputs();
}

constexpr Operator kOperators[] = {
    {"com.microsoft.DynamicSparseAttention", op<tabled_attention>},
    {"com.microsoft.PagedAttention", op<tabled_attention>, "No quantised or LATENT cache."},
    {"com.microsoft.SparsePagedAttention", op<tabled_attention>, "No quantised cache."},
};

}  // namespace

Family paged_attention_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
