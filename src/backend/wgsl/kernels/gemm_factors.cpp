#include "backend/wgsl/kernels/gemm_factors.h"

#include "ir/expr/quantised.h"

namespace kiln::wgsl {
namespace {

enum Side : uint8_t { kLeft, kRight };

class FactorWriter {
 public:
  FactorWriter(Module& module, const plan::Kernel& kernel, const ProductWalks& walks, Fields& fields)
      : module_(module),
        loop_(kernel.loops[0]),
        walks_(walks),
        fields_(fields),
        steps_(steps_of_word(kernel.tile.arithmetic)),
        is_ahead_(kernel.tile.staging == Staging::Ahead) {}

  std::string plain(std::string_view left_name, std::string_view right_name) const {
    Hook left = hook(left_name, kLeft);
    const Stretch of_left(left, loop_, steps_);
    const Expr part = steps_ > 1 ? left.parameter("part", steps_) : 0;
    Hook right = hook(right_name, kRight);
    const Stretch of_right(right, loop_, steps_);
    const Expr step = right.parameter("step", 4 * steps_);
    const std::string code = left.returning(of_left.at(part * 4 + left.block.lane(), loop_.terms[kLeft]), 4);
    return code + right.returning(of_right.at(step, loop_.terms[kRight]), 4);
  }

  std::string halves() const {
    module_.enable_halves();
    fields_.emplace_back("is_left_exact", is_stored_half(loop_.terms[kLeft]) ? "true" : "false");
    std::string code = packed(kLeft, loop_.terms[kLeft], 0);
    const std::string of_nibbles = is_ahead_ ? nibbles() : "";
    fields_.emplace_back("has_nibbles", of_nibbles.empty() ? "0" : "1");
    code += of_nibbles.empty() ? packed(kRight, loop_.terms[kRight], 0) : of_nibbles;
    return code + plain("exact_left", "exact_right");
  }

  std::string bytes() const {
    for (const char* name : {"unsigned_dots", "transpose_bytes"}) module_.library().define(name);
    std::string code;
    for (const Side side : {kLeft, kRight}) {
      const Quantised factor = *as_quantised(loop_.terms[side], loop_.reduce_axes);
      const Expr zero = factor.is_signed() ? factor.zero + 128 : factor.zero;
      code += packed(side, select(factor.condition, factor.codes, factor.zero), factor.zero);
      Hook zeros = hook(side == kLeft ? "left_zero" : "right_zero", side);
      code += zeros.returning(zeros.point(zero), 4);
      fields_.emplace_back(side == kLeft ? "left_flip" : "right_flip", zero == factor.zero ? "0" : "0x80808080");
      fields_.emplace_back(side == kLeft ? "has_left_zero" : "has_right_zero", zero.is(0) ? "0" : "1");
    }
    return code;
  }

  std::string scaled_bytes() const {
    for (const char* name : {"byte_dots", "transpose_bytes"}) module_.library().define(name);
    std::string code;
    for (const Side side : {kLeft, kRight}) {
      const Quantised factor = *as_scaled_bytes(loop_.terms[side], loop_.reduce_axes.back());
      code += packed(side, factor.centred(), 0);
      Hook scale = hook(side == kLeft ? "left_scale" : "right_scale", side);
      code += scale.returning(Stretch(scale, loop_, steps_).at(0, factor.scale), 4);
    }
    return code;
  }

 private:
  Hook hook(std::string_view name, Side side) const {
    return walks_.hook(module_, name, side == kLeft, side == kRight);
  }

  // Fetches 4-bit weights as they are, so that nothing waits for them until they are staged. Empty for any others.
  std::string nibbles() const {
    const std::optional<Quantised> weights = as_quantised(loop_.terms[kRight], {});
    if (!weights || !weights->condition.is(1)) return "";
    Hook load = hook("load_right", kRight);
    Block& block = load.block;
    const Stretch stretch(load, loop_, steps_);
    const Expr first = load.parameter("word", 4) * steps_;
    const auto nibbles_at = [&](const Expr& step, const Expr& term) {
      const Expr codes = block.packed_codes(stretch.at(step, term));
      return codes.defined() && codes->dtype == DType::Uint4 ? codes : Expr();
    };
    const Expr even = nibbles_at(first, weights->codes);
    const Expr odd = nibbles_at(first + 1, weights->codes);
    const Expr zeros = nibbles_at(first, weights->zero);
    const Expr scales = stretch.at(first, weights->scale);
    const bool has_one_zero = weights->zero.is_constant() && weights->zero->range.within(0, 15);
    if (!even.defined() || !odd.defined() ||
        !(has_one_zero || (zeros.defined() && zeros == nibbles_at(first + 1, weights->zero))) ||
        scales.op() != Op::Load || scales->dtype != DType::Float16 || scales != stretch.at(first + 1, weights->scale) ||
        !walks_.columns.inside(load.point).is(1))
      return "";
    const std::string codes = block.raw_pair(even, odd);
    const std::string raw_scales = block.raw(scales);
    if (codes.empty() || raw_scales.empty()) return "";
    fields_.emplace_back("zeros", has_one_zero ? cat(*weights->zero.integer() * 0x1111) : "fetched.w");
    return load.returning("vec4u",
                          cat("vec4u(", codes, ", ", raw_scales, ", ", has_one_zero ? "0" : block.raw(zeros), ')'));
  }

  std::string packed(Side side, const Expr& term, const Expr& padding) const {
    Hook load = hook(side == kLeft ? "load_left" : "load_right", side);
    const Stretch stretch(load, loop_, steps_);
    const Expr first = side == kLeft ? load.block.lane() : load.parameter("word", 4) * steps_;
    // What lies past the last column must not decide how the others are computed.
    const Expr is_inside = side == kRight && is_real(term.type()) ? walks_.columns.inside(load.point) : true;
    Exprs vectors;
    for (int i = 0; i < steps_; ++i)
      vectors.push_back(select(is_inside, stretch.at(first + (side == kLeft ? 4 * i : i), term, padding), 0));
    return load.returning("vec4u", load.block.packed(vectors));
  }

  Module& module_;
  const plan::Loop& loop_;
  const ProductWalks& walks_;
  Fields& fields_;
  int steps_;
  bool is_ahead_;
};

}  // namespace

std::string factor_hooks(Module& module, const plan::Kernel& kernel, const ProductWalks& walks, Fields& fields) {
  const FactorWriter writer(module, kernel, walks, fields);
  switch (kernel.tile.arithmetic) {
    case Arithmetic::Plain: return writer.plain("load_left", "load_right");
    case Arithmetic::Halves: return writer.halves();
    case Arithmetic::Bytes: return writer.bytes();
    default: return writer.scaled_bytes();
  }
}

}  // namespace kiln::wgsl
