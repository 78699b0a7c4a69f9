#include <algorithm>
#include <array>

#include "compile/passes.h"
#include "expr/rewrite.h"

namespace kiln::compile {
namespace {

using graph::Index;

// Below these, Winograd's transforms cost more than they save, or its larger weights more than the image.
constexpr double kLeastChannels = 256;
constexpr double kLeastPixels = 2048;
// Its intermediates are float32 and four times the image.
constexpr int64_t kMostTransformedBytes = 128 << 20;

using Pair = std::array<Expr, 2>;

// A dense 3x3 convolution of stride 1, with constant weights that are not quantised.
class Convolution {
 public:
  Convolution(Unit& unit, int id)
      : unit_(unit), graph_(unit.graph), id_(id), tensor_(graph_[id]), rank_(static_cast<int>(tensor_.shape.size())) {}

  bool is_recognised(const Survey& survey) const {
    if (tensor_.kind != Kind::Contract || rank_ != 4 || tensor_.extents.size() != 3) return false;
    if (!tensor_.extents[0].is(3) || !tensor_.extents[1].is(3) || tensor_.body[0].type() != Type::F32) return false;
    const Expr& weights = tensor_.body[1];
    if (!survey.is_known_at_load(weights) || uses_var(tensor_.body[0], 1) || (weights->vars & 0b1101) != 0)
      return false;
    for (const Expr& read : loads_in(weights)) {
      if (survey.is_dequantised[read->id]) return false;
    }
    const Index i = axes_of(tensor_);
    const Index step = steps_of(tensor_);
    return !i[2].is_constant() && !i[3].is_constant() &&
           tensor_.body[0] == at(tensor_.body[0], i, {i[2] + step[0], i[3] + step[1]}, {0, 0}, step[2]);
  }

  // After a nearest upsampling by 2, two of the three taps always read one pixel: each of four phases needs 2x2.
  bool fold_upsampling() {
    const Expr image = replace_loads(tensor_.body[0], [&](const Expr& read) {
      return graph_[read->id].kind == Kind::Map ? substitute(graph_[read->id].body[0], read->args) : read;
    });
    const Exprs& shape = tensor_.shape;
    if (!(shape[2] % 2).is(0) || !(shape[3] % 2).is(0)) return false;
    const Index i = axes_of(tensor_);
    const Pair even{var(2, shape[2] / 2) * 2, var(3, shape[3] / 2) * 2};
    const Expr channel = steps_of(tensor_)[2];
    for (const int other : {0, 1, 2, 3}) {
      if (at(image, i, even, {1, other}, channel) != at(image, i, even, {2, other}, channel)) return false;
      if (at(image, i, even, {other, 1}, channel) != at(image, i, even, {other, 2}, channel)) return false;
    }
    const auto pixels = [&](const Index& o, const Index& s) {
      return at(tensor_.body[0], o, {o[2] * 2 + o[3], o[4] * 2 + o[5]}, {s[0] * 2, s[1] * 2}, s[2]);
    };
    const auto weights = [&](const Index& o, const Index& s) {
      return mixed_weights(o, s[2], [&](int axis, int tap) {
        const Expr& phase = o[3 + 2 * axis];
        return cast(Type::F32, eq((phase + tap + 1) / 2 - phase, s[axis]));
      });
    };
    const graph::Tensor phases =
        own(graph_.contract(tensor_.dtype, {shape[0], shape[1], shape[2] / 2, 2, shape[3] / 2, 2},
                            {2, 2, tensor_.extents[2]}, pixels, weights));
    unit_.redefine(id_, phases({i[0], i[1], i[2] / 2, i[2] % 2, i[3] / 2, i[3] % 2}));
    return true;
  }

  // Winograd's F(2x2, 3x3): 16 products for each 2x2 outputs in place of 36.
  void try_winograd() {
    const Exprs& shape = tensor_.shape;
    const Expr& channels = tensor_.extents[2];
    const Pair tiles{ceil_div(shape[2], 2), ceil_div(shape[3], 2)};
    const Expr bytes = shape[0] * tiles[0] * tiles[1] * max(channels, shape[1]) * 64;
    if (std::min(unit_.count({channels}), unit_.count({shape[1]})) < kLeastChannels) return;
    if (unit_.count({shape[0], shape[2], shape[3]}) < kLeastPixels || !(bytes <= kMostTransformedBytes).is(1)) return;

    // Indices are [batch, channel, row of the 4x4, column of it, tile's row, tile's column].
    const auto transformed = [&](const Index& o) {
      const auto differences = [&](int axis, FunctionRef<Expr(const Expr&)> pixel) {
        const Expr& k = o[2 + axis];
        const Expr first = pixel(o[4 + axis] * 2 + select(k < 3, k, 1));
        return first + select(eq(k, 1), 1.0, -1.0) * pixel(o[4 + axis] * 2 + select(k < 2, 2, k * 2 - 3));
      };
      return differences(0, [&](const Expr& row) {
        return differences(1, [&](const Expr& column) { return at(tensor_.body[0], o, {row, column}, {0, 0}, o[1]); });
      });
    };
    const graph::Tensor image =
        own(graph_.map(DType::Float32, {shape[0], channels, 4, 4, tiles[0], tiles[1]}, transformed));
    const auto pixels = [&](const Index& o, const Index& s) { return image({o[0], s[0], o[2], o[3], o[4], o[5]}); };
    const auto weights = [&](const Index& o, const Index& s) {
      return mixed_weights(o, s[0], [&](int axis, int tap) {
        const Expr& k = o[2 + axis];
        return select(k < 1, tap == 0 ? 1.0 : 0.0,
                      select(k < 2, 0.5, select(k < 3, tap == 1 ? -0.5 : 0.5, tap == 2 ? 1.0 : 0.0)));
      });
    };
    const graph::Tensor products = own(
        graph_.contract(DType::Float32, {shape[0], shape[1], 4, 4, tiles[0], tiles[1]}, {channels}, pixels, weights));
    const Index i = axes_of(tensor_);
    const auto sums = [&](int axis, FunctionRef<Expr(const Expr&)> term) {
      const Expr phase = i[2 + axis] % 2;
      return term(phase) + select(phase < 1, 1.0, -1.0) * (term(phase + 1) + term(phase + 2));
    };
    unit_.redefine(
        id_, sums(0, [&](const Expr& row) {
          return sums(1, [&](const Expr& column) { return products({i[0], i[1], row, column, i[2] / 2, i[3] / 2}); });
        }));
  }

 private:
  // A side of the product, for the batch and output channel of `index`.
  static Expr at(const Expr& side, const Index& index, const Pair& pixel, const Pair& tap, const Expr& channel) {
    return substitute(side, Exprs{index[0], index[1], pixel[0], pixel[1], tap[0], tap[1], channel});
  }

  // The nine taps, each times its share along both axes. Float16 weights stay float16.
  Expr mixed_weights(const Index& index, const Expr& channel, FunctionRef<Expr(int axis, int tap)> share) const {
    Expr sum = 0.0;
    for (int row = 0; row < 3; ++row) {
      for (int column = 0; column < 3; ++column) {
        sum = sum + share(0, row) * share(1, column) * at(tensor_.body[1], index, {0, 0}, {row, column}, channel);
      }
    }
    return tensor_.body[1].op() == Op::Load && tensor_.body[1]->dtype == DType::Float16 ? narrow(DType::Float16, sum)
                                                                                        : sum;
  }

  graph::Tensor own(const graph::Tensor& added) {
    graph_[added.id()].origin = tensor_.origin;
    return added;
  }

  Unit& unit_;
  graph::Graph& graph_;
  int id_;
  const Definition& tensor_;
  int rank_;
};

}  // namespace

void shorten_convolutions(Unit& unit) {
  const Survey survey(unit.graph);
  for (const int id : survey.order) {
    Convolution convolution(unit, id);
    if (convolution.is_recognised(survey) && !convolution.fold_upsampling()) convolution.try_winograd();
  }
}

}  // namespace kiln::compile
