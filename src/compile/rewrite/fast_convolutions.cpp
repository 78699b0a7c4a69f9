#include <algorithm>
#include <array>

#include "compile/passes.h"
#include "compile/rewrite/sensitivity.h"
#include "compile/rewrite/winograd.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using graph::Index;

using Pair = std::array<Expr, 2>;

// A dense 3x3 convolution of stride 1, with constant weights that are not quantised.
class Convolution {
 public:
  Convolution(Compilation& compilation, int id, std::optional<int> sensitive_reader)
      : compilation_(compilation),
        tuning_(compilation.profile().convolutions),
        graph_(compilation.graph),
        id_(id),
        tensor_(graph_[id]),
        rank_(static_cast<int>(tensor_.shape.size())),
        sensitive_reader_(sensitive_reader) {}

  bool is_recognised(const UseAnalysis& analysis) const {
    if (tensor_.kind != Kind::Contract || rank_ != 4 || tensor_.extents.size() != 3) return false;
    if (!tensor_.extents[0].is(3) || !tensor_.extents[1].is(3) || tensor_.body[0].type() != Type::F32) return false;
    const Expr& weights = tensor_.body[1];
    if (!analysis.is_known_at_load(weights) || uses_var(tensor_.body[0], 1) || (weights->vars & 0b1101) != 0)
      return false;
    for (const Expr& read : loads_in(weights)) {
      if (analysis.is_dequantised[read->id]) return false;
    }
    const Index i = axes_of(tensor_);
    const Index step = reduce_axes_of(tensor_);
    return !i[2].is_constant() && !i[3].is_constant() &&
           tensor_.body[0] == at(tensor_.body[0], i, {i[2] + step[0], i[3] + step[1]}, {0, 0}, step[2]);
  }

  // After a nearest upsampling by 2, two of the three taps always read one pixel: each of four phases needs 2x2.
  bool fold_upsampling(double& spare_work) {
    const Expr image = replace_loads(tensor_.body[0], [&](const Expr& read) {
      return graph_[read->id].kind == Kind::Map ? substitute(graph_[read->id].body[0], read->args) : read;
    });
    const Exprs& shape = tensor_.shape;
    if (!(shape[2] % 2).is(0) || !(shape[3] % 2).is(0)) return false;
    const Index i = axes_of(tensor_);
    const Pair even{var(2, shape[2] / 2) * 2, var(3, shape[3] / 2) * 2};
    const Expr channel = reduce_axes_of(tensor_)[2];
    for (const int other : {0, 1, 2, 3}) {
      if (at(image, i, even, {1, other}, channel) != at(image, i, even, {2, other}, channel)) return false;
      if (at(image, i, even, {other, 1}, channel) != at(image, i, even, {other, 2}, channel)) return false;
    }
    if (has_half_weights() && must_stay_exact("merging float16 taps")) return false;
    const auto pixels = [&](const Index& o, const Index& s) {
      return at(tensor_.body[0], o, {o[2] * 2 + o[3], o[4] * 2 + o[5]}, {s[0] * 2, s[1] * 2}, s[2]);
    };
    const graph::Tensor merged = can_merge_in_each_run(spare_work) ? merged_in_each_run() : graph::Tensor();
    const auto weights = [&](const Index& o, const Index& s) {
      if (merged) return merged({o[1] / merged.dim(-1), o[3], o[5], s[0], s[1], s[2], o[1] % merged.dim(-1)});
      return merged_weight({o[3], o[5]}, {s[0], s[1]},
                           [&](const Pair& tap) { return at(tensor_.body[1], o, {0, 0}, tap, s[2]); });
    };
    const graph::Tensor phases =
        own(graph_.contract(tensor_.dtype, {shape[0], shape[1], shape[2] / 2, 2, shape[3] / 2, 2},
                            {2, 2, tensor_.extents[2]}, pixels, weights));
    compilation_.redefine(id_, phases({i[0], i[1], i[2] / 2, i[2] % 2, i[3] / 2, i[3] % 2}));
    return true;
  }

  // Winograd's F(4x4, 3x3): 36 products for each 4x4 outputs in place of 144.
  void try_winograd() {
    if (compilation_.target.saves_memory) return;
    const Exprs& shape = tensor_.shape;
    const Expr& channels = tensor_.extents[2];
    const Pair tiles{ceil_div(shape[2], 4), ceil_div(shape[3], 4)};
    // On matrices, products are cheaper than the transforms.
    if (has_half_weights() && compilation_.target.matrices.side > 0) return;
    if (std::min(compilation_.count({channels}), compilation_.count({shape[1]})) <
        compilation_.threshold(tuning_.least_winograd_channels))
      return;
    if (compilation_.count({shape[0], shape[2], shape[3]}) < compilation_.threshold(tuning_.least_winograd_pixels))
      return;
    if (compilation_.size(id_) * compilation_.count({channels}) < compilation_.threshold(tuning_.least_winograd_work))
      return;
    if (must_stay_exact("Winograd's method")) return;
    const int64_t binding = compilation_.target.max_binding_bytes;
    const int64_t room =
        std::min(binding, std::max(tuning_.most_winograd_bytes, binding / tuning_.winograd_share_of_binding));
    const Expr largest = max(shape[0] * tiles[0] * tiles[1] * max(channels, shape[1]), channels * shape[1]);
    if (!graph_.symbols.decide(largest * 36 * 4 <= room)) return;

    // Indices are [batch, channel, row of the 6x6, column of it, tile's row, tile's column].
    const auto transformed_pixels = [&](const Index& o) {
      return winograd::pixels(o[2], [&](int row) {
        return winograd::pixels(o[3], [&](int column) {
          // The last tiles may reach past every window, and whatever they read there would mix into their outputs.
          const Pair pixel{o[4] * 4 + row, o[5] * 4 + column};
          return select(pixel[0] < shape[2] + 2 && pixel[1] < shape[3] + 2, at(tensor_.body[0], o, pixel, {0, 0}, o[1]),
                        0.0);
        });
      });
    };
    const graph::Tensor image =
        own(graph_.map(DType::Float32, {shape[0], channels, 6, 6, tiles[0], tiles[1]}, transformed_pixels));
    compilation_.info(image.id()).patch = {1, 1, 6, 6};
    const graph::Tensor filters = transformed_weights();
    const auto pixels = [&](const Index& o, const Index& s) { return image({o[0], s[0], o[2], o[3], o[4], o[5]}); };
    const auto weights = [&](const Index& o, const Index& s) { return filters({o[2], o[3], s[0], o[1]}); };
    const graph::Tensor products = own(
        graph_.contract(DType::Float32, {shape[0], shape[1], 6, 6, tiles[0], tiles[1]}, {channels}, pixels, weights));
    const Index i = axes_of(tensor_);
    compilation_.redefine(id_, winograd::outputs(i[2] % 4, [&](int row) {
                            return winograd::outputs(i[3] % 4, [&](int column) {
                              return products({i[0], i[1], row, column, i[2] / 4, i[3] / 4});
                            });
                          }));
    compilation_.info(id_).patch = {1, 1, 4, 4};
  }

 private:
  bool must_stay_exact(const std::string& method) {
    if (!sensitive_reader_) return false;
    const std::string reader =
        sensitive_reader_ == kLaterSegment ? "a later segment" : compilation_.name(*sensitive_reader_);
    compilation_.refuse(id_, "not shortened: the rounding noise of " + method + " would reach " + reader);
    return true;
  }

  // A side of the product, for the batch and output channel of `index`.
  static Expr at(const Expr& side, const Index& index, const Pair& pixel, const Pair& tap, const Expr& channel) {
    return substitute(side, Exprs{index[0], index[1], pixel[0], pixel[1], tap[0], tap[1], channel});
  }

  // The sum of the taps that fall on one of a phase's 2x2 pixels. Float16 weights stay float16.
  Expr merged_weight(const Pair& phase, const Pair& pixel, FunctionRef<Expr(const Pair& tap)> weight) const {
    const auto falls = [&](int axis, int tap) { return eq((phase[axis] + tap + 1) / 2 - phase[axis], pixel[axis]); };
    Expr sum = 0.0;
    for (int row = 0; row < 3; ++row) {
      for (int column = 0; column < 3; ++column) {
        sum = sum + select(falls(0, row) && falls(1, column), weight({row, column}), 0.0);
      }
    }
    return has_half_weights() ? narrow(DType::Float16, sum) : sum;
  }

  // Sums do not give the taps back, so weights that are merged once, at load, are held beside the originals.
  bool can_merge_in_each_run(double& spare_work) const {
    const double filters = compilation_.count({tensor_.extents[2], tensor_.shape[1]});
    if (9 * filters <= compilation_.threshold(plan::kMostFoldedElements)) return false;
    if (compilation_.target.options.low_thresholds) return true;
    const double cost = 16 * filters * tuning_.merged_weight_cost + tuning_.merging_kernel_cost;
    if (cost > spare_work) return false;
    spare_work -= cost;
    return true;
  }

  // Indices are [panel, the phase's row and column, the pixel's row and column, input channel, column in the panel].
  graph::Tensor merged_in_each_run() {
    const Expr& channels = tensor_.extents[2];
    const Expr width = compilation_.profile().layout.has_panels ? kPanelColumns : tensor_.shape[1];
    const Expr panels = ceil_div(tensor_.shape[1], width);
    const DType dtype = has_half_weights() ? DType::Float16 : DType::Float32;
    const graph::Tensor taps = own(graph_.map(dtype, {panels, 3, 3, channels, width}, [&](const Index& o) {
      return at(tensor_.body[1], {0, o[0] * width + o[4]}, {0, 0}, {o[1], o[2]}, o[3]);
    }));
    compilation_.info(taps.id()).is_packed = true;
    const graph::Tensor result = own(graph_.map(dtype, {panels, 2, 2, 2, 2, channels, width}, [&](const Index& o) {
      return merged_weight({o[1], o[2]}, {o[3], o[4]},
                           [&](const Pair& tap) { return taps({o[0], tap[0], tap[1], o[5], o[6]}); });
    }));
    compilation_.info(result.id()).patch = {1, 2, 2, 2, 2};
    return result;
  }

  // They need float32 and are four times as many as the taps, so each run makes them anew from a packed copy.
  graph::Tensor transformed_weights() {
    const Exprs shape{3, 3, tensor_.extents[2], tensor_.shape[1]};
    const auto tap = [&](const Index& o) { return at(tensor_.body[1], {0, o[3]}, {0, 0}, {o[0], o[1]}, o[2]); };
    const graph::Tensor taps = own(graph_.map(has_half_weights() ? DType::Float16 : DType::Float32, shape, tap));
    compilation_.info(taps.id()).is_packed = true;
    const graph::Tensor result = own(graph_.map(DType::Float32, {6, 6, shape[2], shape[3]}, [&](const Index& o) {
      return winograd::weights(o[0], [&](int row) {
        return winograd::weights(o[1], [&](int column) { return taps({row, column, o[2], o[3]}); });
      });
    }));
    compilation_.info(result.id()).patch = {6, 6};
    return result;
  }

  bool has_half_weights() const { return tensor_.body[1].op() == Op::Load && tensor_.body[1]->dtype == DType::Float16; }

  graph::Tensor own(const graph::Tensor& added) {
    graph_[added.id()].origin = tensor_.origin;
    return added;
  }

  Compilation& compilation_;
  const DeviceProfile::Convolutions& tuning_;
  graph::Graph& graph_;
  int id_;
  const Definition& tensor_;
  int rank_;
  std::optional<int> sensitive_reader_;
};

}  // namespace

Task<> fast_convolutions(Compilation& compilation) {
  const UseAnalysis analysis(compilation);
  const std::vector<std::optional<int>> sensitive_readers = find_sensitive_readers(compilation, analysis);
  double spare_work = 0;
  for (const int id : analysis.order) {
    if (compilation.graph[id].kind == Kind::Contract && !analysis.is_constant[id])
      spare_work += compilation.profile().convolutions.share_for_merging * compilation.size(id) *
                    compilation.count(compilation.graph[id].extents);
  }
  co_await for_each(analysis.order, [&](int id) {
    Convolution convolution(compilation, id, sensitive_readers[id]);
    if (convolution.is_recognised(analysis) && !convolution.fold_upsampling(spare_work)) convolution.try_winograd();
  });
}

}  // namespace kiln::compile
