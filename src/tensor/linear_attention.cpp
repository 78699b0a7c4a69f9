#include "tensor/linear_attention.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "device/profile.h"
#include "tensor/recurrence.h"

namespace kiln::graph {
namespace {

constexpr DType kReal = DType::Float32;
/// Its power is 0 in float32.
constexpr double kLeastDecay = -128;

Index cell(const Index& at, const Expr& row, const Expr& column) { return {at[0], at[1], at[2], row, column}; }

/// A matrix product for each batch, chunk and head.
Tensor products(Graph& graph, const Shape& shape, const Expr& depth, ElementFn left, ElementFn right) {
  return graph.contract(
      kReal, shape, {depth}, [&](const Index& at, const Index& step) { return left(cell(at, at[3], step[0])); },
      [&](const Index& at, const Index& step) { return right(cell(at, step[0], at[4])); });
}

}  // namespace

LinearAttention::LinearAttention(Operands operands)
    : in_(std::move(operands)),
      graph_(in_.query.graph()),
      tokens_(in_.query.dim(1)),
      heads_(in_.value.dim(2)),
      output_heads_(max(heads_, in_.query.dim(2))),
      depth_(in_.query.dim(3)),
      width_(in_.value.dim(3)) {
  for (const Tensor& x : {in_.query, in_.state}) {
    require(x.type() == Type::F32, "expected float32, float16 or bfloat16 operands, got ", describe(x));
  }
  if (graph_.symbols.equal(tokens_, 0)) {
    output_ = filled(graph_, in_.query.dtype(), {in_.query.dim(0), 0, output_heads_, width_}, 0);
    last_state_ = in_.state;
  } else if (graph_.symbols.equal(tokens_, 1)) {
    take_one_token();
  } else {
    take_chunks();
  }
}

void LinearAttention::take_one_token() {
  const Tensor before = unsqueeze(in_.state, 1);
  const Tensor faded = graph_.map(kReal, before.shape(), [&](const Index& at) {
    return in_.decay ? before(at) * exp(broadcast_at(in_.decay, {at[0], 0, at[2], at[3]})) : before(at);
  });
  const Expr batch = before.dim(0);
  const Tensor recalled =
      products(graph_, {batch, 1, heads_, 1, width_}, depth_, [&](const Index& at) { return key(at); }, faded);
  const auto update_at = [&](const Index& row) {
    const Expr value = element(in_.value, heads_, row);
    return in_.rate ? rate(row) * (value - recalled(row)) : value;
  };
  updates_ = graph_.map(kReal, recalled.shape(), update_at);
  const Tensor after = graph_.map(kReal, before.shape(), [&](const Index& at) {
    return faded(at) + key(cell(at, 0, at[3])) * update_at(cell(at, 0, at[4]));
  });
  const Tensor read = products(
      graph_, {batch, 1, output_heads_, 1, width_}, depth_,
      [&](const Index& at) { return element(in_.query, output_heads_, at); },
      [&](const Index& at) { return after(replaced(at, 2, at[2] / (output_heads_ / heads_))); });
  output_ = elementwise(in_.query.dtype(), take(read, 3, 0), [&](const Expr& sum) { return sum * in_.scale; });
  last_state_ = retyped(take(after, 1, 0), in_.state.dtype());
}

void LinearAttention::take_chunks() {
  const int64_t most_tokens = graph_.profile->rewrites.recurrence_chunk;
  const auto longest = static_cast<uint64_t>(std::min(tokens_.integer().value_or(most_tokens), most_tokens));
  chunk_size_ = static_cast<int64_t>(std::bit_ceil(longest));
  chunks_ = ceil_div(tokens_, chunk_size_);
  if (in_.decay) sum_decays();
  const Shape updates = chunked(heads_, chunk_size_, width_);
  const auto value = [&](const Index& at) { return element(in_.value, heads_, at); };
  if (in_.rate) {
    const Tensor weights = solver();
    follow_chunks(
        products(graph_, updates, chunk_size_, weights, [&](const Index& at) { return rate(at) * value(at); }),
        products(graph_, chunked(heads_, chunk_size_, depth_), chunk_size_, weights,
                 [&](const Index& at) { return rate(at) * key(at) * fading(at); }));
  } else {
    follow_chunks(graph_.map(kReal, updates, value), {});
  }
  output_ = read_chunks();
}

/// Fading takes differences of these sums. The coarse parts add exactly, so one strong decay blurs no later one.
void LinearAttention::sum_decays() {
  const Shape shape = joined(chunked(heads_, in_.decay.dim(3), 2), {chunk_size_});
  decays_ = graph_.scan(Reducer::Sum, kReal, shape, 5, [&](const Index& at) {
    const Expr decay = max(element(in_.decay, heads_, cell(at, at[5], at[3])), kLeastDecay);
    const Expr coarse = round(decay * 16) * (1.0 / 16);
    return select(eq(at[4], 0), coarse, decay - coarse);
  });
}

/// [batch, chunk, head, place, earlier place]: a query or key times an earlier key, faded since then.
Tensor LinearAttention::overlaps(const Tensor& readers, const Expr& heads, bool with_own_key) const {
  const Shape shape = chunked(heads, chunk_size_, chunk_size_);
  const auto in_state = [&](const Index& at) { return replaced(at, 2, at[2] / (heads / heads_)); };
  const auto reader = [&](const Index& at) { return element(readers, heads, at); };
  const auto earlier_key = [&](const Index& at) { return key(in_state(cell(at, at[4], at[3]))); };
  const bool fades_by_element = in_.decay && !graph_.symbols.equal(in_.decay.dim(3), 1);
  const auto faded_term = [&](const Index& at, const Index& step) {
    const Index own = cell(at, at[3], step[0]);
    return reader(own) * earlier_key(cell(at, step[0], at[4])) * fading(in_state(own), at[4]);
  };
  const Tensor sums = fades_by_element ? graph_.reduce(Reducer::Sum, kReal, shape, {depth_}, faded_term)
                                       : products(graph_, shape, depth_, reader, earlier_key);
  return graph_.map(kReal, shape, [&](const Index& at) {
    const Expr faded = fades_by_element ? sums(at) : sums(at) * fading(in_state(at), at[4]);
    return select(with_own_key ? at[4] <= at[3] : at[4] < at[3], faded, 0);
  });
}

/// The inverse of 1 + rate × overlaps, which says how each update takes back from the earlier ones. Its blocks on the
/// diagonal double in size at each pass. A series of powers would cancel badly where keys repeat.
Tensor LinearAttention::solver() const {
  const Tensor links = overlaps(in_.key, heads_, false);
  const Shape& shape = links.shape();
  const auto link_between_blocks = [&](const Index& at, int64_t size) {
    const Expr is_linked = eq(at[3] / size, at[4] / size + 1) && eq(at[3] / size % 2, 1);
    return select(is_linked, rate(at) * links(at), 0);
  };
  Tensor inverse = graph_.map(
      kReal, shape, [&](const Index& at) { return select(eq(at[3], at[4]), 1, -link_between_blocks(at, 1)); });
  for (int64_t size = 2; size < chunk_size_; size *= 2) {
    const Tensor linked =
        products(graph_, shape, chunk_size_, [&](const Index& at) { return link_between_blocks(at, size); }, inverse);
    const Tensor corners = products(graph_, shape, chunk_size_, inverse, linked);
    inverse = graph_.map(kReal, shape, [&](const Index& at) { return inverse(at) - corners(at); });
  }
  return inverse;
}

/// An update is its own part, less what `recalling_keys` find in the state before its chunk.
void LinearAttention::follow_chunks(const Tensor& own_updates, const Tensor& recalling_keys) {
  const Tensor lasting_keys = graph_.map(kReal, chunked(heads_, depth_, chunk_size_), [&](const Index& at) {
    return key(cell(at, at[4], at[3])) * fading(cell(at, chunk_size_ - 1, at[3]), at[4]);
  });
  const Tensor initial = retyped(unsqueeze(slice(in_.state, 0, 0, in_.query.dim(0)), 1), kReal);
  const Tensors results = recur(chunks_, {initial}, [&](const Tensors& states, const Expr& chunk) {
    const Tensor state = restarted(states[0], chunk);
    const auto here = [&](const Index& at) { return replaced(at, 1, chunk); };
    Tensor update = slice(own_updates, 1, chunk, 1);
    if (recalling_keys) {
      const Tensor recalled =
          products(graph_, update.shape(), depth_, [&](const Index& at) { return recalling_keys(here(at)); }, state);
      update = graph_.map(kReal, update.shape(), [&](const Index& at) { return update(at) - recalled(at); });
    }
    const Tensor added =
        products(graph_, state.shape(), chunk_size_, [&](const Index& at) { return lasting_keys(here(at)); }, update);
    const Tensor next = graph_.map(kReal, state.shape(), [&](const Index& at) {
      return state(at) * fading(cell(here(at), chunk_size_ - 1, at[3])) + added(at);
    });
    return recalling_keys ? Tensors{next, states[0], update} : Tensors{next, states[0]};
  });
  const auto by_chunk = [](const Tensor& steps) { return move_first_axis(take(steps, 2, 0), 1); };
  carried_ = by_chunk(results[1]);
  starts_ = restarted(carried_, 0);
  updates_ = recalling_keys ? by_chunk(results[2]) : own_updates;
  last_state_ = retyped(take(results[0], 1, 0), in_.state.dtype());
}

/// A sequence's first chunk starts from that sequence's own state.
Tensor LinearAttention::restarted(const Tensor& carried, const Expr& first_chunk) const {
  if (!in_.owners) return carried;
  return graph_.map(kReal, carried.shape(), [&](const Index& at) {
    const Expr owner = in_.owners({first_chunk + at[1]});
    const Expr own = in_.state(replaced(tail(at, 1), 0, cast(Type::Index, owner)));
    return select(eq(owner, in_.owners({max(first_chunk + at[1] - 1, 0)})), carried(at), own);
  });
}

Expr LinearAttention::update(const Index& at) const {
  return updates_({at[0], at[1] / chunk_size_, at[2], at[1] % chunk_size_, at[3]});
}

Tensor LinearAttention::read_chunks() const {
  const Shape shape = chunked(output_heads_, chunk_size_, width_);
  const auto in_state = [&](const Index& at) { return replaced(at, 2, at[2] / (output_heads_ / heads_)); };
  const Tensor before = products(
      graph_, shape, depth_,
      [&](const Index& at) { return element(in_.query, output_heads_, at) * fading(in_state(at)); },
      [&](const Index& at) { return starts_(in_state(at)); });
  const Tensor within = products(graph_, shape, chunk_size_, overlaps(in_.query, output_heads_, true),
                                 [&](const Index& at) { return updates_(in_state(at)); });
  return graph_.map(in_.query.dtype(), {shape[0], tokens_, output_heads_, width_}, [&](const Index& at) {
    const Index source{at[0], at[1] / chunk_size_, at[2], at[1] % chunk_size_, at[3]};
    return (before(source) + within(source)) * in_.scale;
  });
}

Tensor LinearAttention::states(const Expr& first, const Expr& count) const {
  const Shape shape = inserted(in_.state.shape(), 1, count);
  const auto of_tokens = [&](ElementFn state) {
    return graph_.map(in_.state.dtype(), shape,
                      [&](const Index& at) { return select(first + at[1] < 0, 0, state(at)); });
  };
  if (chunks_.is(0)) return of_tokens([&](const Index& at) { return last_state_(removed(at, 1)); });
  const auto token_of = [&](const Index& at) {
    const Expr token = max(first + at[1], 0);
    return Index{at[0], token / chunk_size_, at[2], token % chunk_size_, at[3]};
  };
  const Tensor added =
      graph_.reduce(Reducer::Sum, kReal, shape, {chunk_size_}, [&](const Index& at, const Index& step) {
        const Index now = token_of(at);
        const Expr term = key(cell(now, step[0], at[3])) * fading(now, step[0]) * updates_(cell(now, step[0], at[4]));
        return select(step[0] <= now[3], term, 0);
      });
  return of_tokens(
      [&](const Index& at) { return starts_(cell(token_of(at), at[3], at[4])) * fading(token_of(at)) + added(at); });
}

/// Zeros fill the last chunk, and change no state.
Expr LinearAttention::element(const Tensor& x, const Expr& heads, const Index& at) const {
  const Expr token = at[1] * chunk_size_ + at[3];
  return select(token < tokens_, x({at[0], token, at[2] / (heads / x.dim(2)), at[4]}), 0);
}

Expr LinearAttention::rate(const Index& at) const {
  const Expr token = at[1] * chunk_size_ + at[3];
  return select(token < tokens_, in_.rate({at[0], token, at[2]}), 0);
}

Expr LinearAttention::fading(const Index& at, const Expr& since) const {
  if (!in_.decay) return 1;
  const Expr feature = is_now(graph_.symbols, in_.decay.dim(3), 1) ? 0 : at[4];
  const auto part = [&](int which) {
    const Expr until_now = decays_({at[0], at[1], at[2], feature, which, at[3]});
    return since.defined() ? until_now - decays_({at[0], at[1], at[2], feature, which, since}) : until_now;
  };
  return exp(part(0) + part(1));
}

Shape LinearAttention::chunked(const Expr& heads, const Expr& rows, const Expr& columns) const {
  return {in_.query.dim(0), chunks_, heads, rows, columns};
}

}  // namespace kiln::graph
