// DequantizePacked: the block formats of GGUF, each as a formula for one element of a block.
#include "onnx/ops/families.h"
#include "onnx/ops/math/minifloat.h"
#include "onnx/ops/quant/gguf_grids.h"
#include "onnx/ops/quant/packed_weights.h"
#include "onnx/read/tensor_reader.h"

namespace kiln::onnx::ops {
namespace {

Expr real(const Expr& x) { return cast(Type::F32, x); }
Expr bits_at(const Expr& x, const Expr& first, int count) { return (x >> first) & ((1 << count) - 1); }

/// The bytes of one block. Numbers are little-endian.
class Block {
 public:
  Block(const Tensor& bytes, Index block) : bytes_(bytes), block_(std::move(block)) {}

  Expr byte(const Expr& offset) const { return bytes_(joined(block_, {offset})); }
  Expr signed_byte(const Expr& offset) const { return real(byte(offset) ^ 128) - 128; }
  Expr pair(const Expr& offset) const { return byte(offset) | (byte(offset + 1) << 8); }
  Expr word(const Expr& offset) const { return pair(offset) | (pair(offset + 2) << 16); }
  Expr half(const Expr& offset) const { return float16_of_bits(pair(offset)); }

  /// Field i of an array in which each run of bytes holds fields in its lowest bits first, then in the next ones.
  Expr field(int offset, int bits, int run, const Expr& i) const {
    const int per_run = run * 8 / bits;
    return bits_at(byte(offset + i / per_run * run + i % run), i % per_run / run * bits, bits);
  }

  Expr look_up(std::initializer_list<double> values, const Expr& code) const {
    return real_table(bytes_.graph(), DType::Float32, values)({cast(Type::Index, code)});
  }

  /// The code of an element of a grid's point.
  Expr on_grid(const Grid& grid, const Expr& point, const Expr& i) const {
    const auto bytes = std::as_bytes(grid.words);
    const DType dtype = grid.width == 8 ? DType::Uint2 : DType::Uint4;
    const Tensor codes =
        bytes_.graph().constant(dtype, {bytes.size() / 2, grid.width}, Blob(Bytes(bytes.begin(), bytes.end())));
    return codes({cast(Type::Index, point), i % grid.width});
  }

 private:
  Tensor bytes_;
  Index block_;
};

Expr five_bits(const Block& b, int offset, const Expr& i) {
  return real(b.field(offset + 4, 4, 16, i) | (b.field(offset, 1, 1, i) << 4));
}

Expr q4_0(const Block& b, const Expr& i) { return b.half(0) * (real(b.field(2, 4, 16, i)) - 8); }
Expr q4_1(const Block& b, const Expr& i) { return b.half(0) * real(b.field(4, 4, 16, i)) + b.half(2); }
Expr q5_0(const Block& b, const Expr& i) { return b.half(0) * (five_bits(b, 2, i) - 16); }
Expr q5_1(const Block& b, const Expr& i) { return b.half(0) * five_bits(b, 4, i) + b.half(2); }
Expr q8_0(const Block& b, const Expr& i) { return b.half(0) * b.signed_byte(2 + i); }
Expr q8_1(const Block& b, const Expr& i) { return b.half(0) * b.signed_byte(4 + i); }
Expr q8_k(const Block& b, const Expr& i) { return bitcast(Type::F32, b.word(0)) * b.signed_byte(4 + i); }
Expr q1_0(const Block& b, const Expr& i) { return b.half(0) * (real(b.field(2, 1, 1, i)) * 2 - 1); }
Expr q2_0(const Block& b, const Expr& i) { return b.half(0) * (real(b.field(2, 2, 1, i)) - 1); }
Expr tq2_0(const Block& b, const Expr& i) { return b.half(64) * (real(b.field(0, 2, 32, i)) - 1); }

/// A byte is a fraction whose first five digits in base 3 are the codes.
Expr tq1_0(const Block& b, const Expr& i) {
  const Expr offset = select(i < 160, i % 32, select(i < 240, 32 + i % 16, 48 + i % 4));
  const Expr digit = select(i < 160, i / 32, select(i < 240, i / 16 - 10, i / 4 - 60));
  const Expr fraction = (b.byte(offset) * choose(digit, {1, 3, 9, 27, 81})) & 255;
  return b.half(52) * (real((fraction * 3) >> 8) - 1);
}

Expr q2_k(const Block& b, const Expr& i) {
  const Expr scales = b.byte(i / 16);
  return b.half(80) * real(scales & 15) * real(b.field(16, 2, 32, i)) - b.half(82) * real(scales >> 4);
}

Expr q3_k(const Block& b, const Expr& i) {
  const Expr scale = real(b.field(96, 4, 8, i / 16) | (b.field(104, 2, 4, i / 16) << 4)) - 32;
  return b.half(108) * scale * (real(b.field(32, 2, 32, i) | (b.field(0, 1, 32, i) << 2)) - 4);
}

/// Eight scales and eight minima of six bits share twelve bytes.
Expr scaled_by_sextets(const Block& b, const Expr& i, const Expr& code) {
  const Expr column = i / 32 % 4;
  const auto sextet = [&](int which) {
    const Expr first = b.byte(4 + which * 4 + column);
    return real(select(i < 128, first & 63, bits_at(b.byte(12 + column), which * 4, 4) | ((first >> 6) << 4)));
  };
  return b.half(0) * sextet(0) * real(code) - b.half(2) * sextet(1);
}

Expr q4_k(const Block& b, const Expr& i) { return scaled_by_sextets(b, i, b.field(16, 4, 32, i)); }

Expr q5_k(const Block& b, const Expr& i) {
  return scaled_by_sextets(b, i, b.field(48, 4, 32, i) | (b.field(16, 1, 32, i) << 4));
}

Expr q6_k(const Block& b, const Expr& i) {
  return b.half(208) * b.signed_byte(192 + i / 16) * (real(b.field(0, 4, 64, i) | (b.field(128, 2, 32, i) << 4)) - 32);
}

Expr uneven_level(const Block& b, const Expr& code) {
  return b.look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, code);
}

Expr iq4_nl(const Block& b, const Expr& i) { return b.half(0) * uneven_level(b, b.field(2, 4, 16, i)); }

Expr iq4_xs(const Block& b, const Expr& i) {
  const Expr scale = real(b.field(4, 4, 1, i / 32) | (b.field(2, 2, 1, i / 32) << 4)) - 32;
  return b.half(0) * scale * uneven_level(b, b.field(8, 4, 16, i));
}

Expr mxfp4(const Block& b, const Expr& i) {
  // Half the scale, which is finite even for the largest code.
  const Expr exponent = b.byte(0);
  const Expr scale = bitcast(Type::F32, select(exponent < 2, (exponent + 1) << 21, (exponent - 1) << 23));
  return scale * (decoded(DType::Float4E2M1, b.field(1, 4, 16, i)) * 2);
}

Expr nvfp4(const Block& b, const Expr& i) {
  const Expr code = b.byte(i / 16);
  const Expr scale = select(eq(code, 127), 0, select(eq(code, 255), 480, decoded(DType::Float8E4M3FN, code & 127)));
  return scale * decoded(DType::Float4E2M1, b.field(4, 4, 8, i));
}

// In the rest, runs of four or eight elements are points of a grid.

Expr with_sign(const Expr& x, const Expr& is_negative) { return select(eq(is_negative, 0), x, -x); }

/// The eighth sign makes their count even.
Expr of_seven_signs(const Expr& signs, const Expr& i) {
  Expr parity = signs;
  for (const int distance : {4, 2, 1}) parity = parity ^ (parity >> distance);
  return bits_at(signs | (parity << 7), i % 8, 1);
}

Expr iq2_magnitude(const Block& b, const Expr& scale, const Expr& code) {
  return b.half(0) * (real(scale) + 0.5) * 0.25 * b.look_up({8, 25, 43, 0}, code);
}

Expr iq2_xxs(const Block& b, const Expr& i) {
  const Expr extra = b.word(6 + i / 32 * 8);
  const Expr code = b.on_grid(kIq2XxsGrid, b.byte(2 + i / 32 * 8 + i / 8 % 4), i);
  return with_sign(iq2_magnitude(b, extra >> 28, code), of_seven_signs(bits_at(extra, i / 8 % 4 * 7, 7), i));
}

Expr iq2_xs(const Block& b, const Expr& i) {
  const Expr entry = b.pair(2 + i / 8 * 2);
  const Expr code = b.on_grid(kIq2XsGrid, entry & 511, i);
  return with_sign(iq2_magnitude(b, b.field(66, 4, 1, i / 16), code), of_seven_signs(entry >> 9, i));
}

Expr iq2_s(const Block& b, const Expr& i) {
  const Expr code = b.on_grid(kIq2SGrid, b.byte(2 + i / 8) | (b.field(66, 2, 1, i / 8) << 8), i);
  return with_sign(iq2_magnitude(b, b.field(74, 4, 1, i / 16), code), b.field(34, 1, 1, i));
}

Expr iq3_xxs(const Block& b, const Expr& i) {
  const Expr extra = b.word(66 + i / 32 * 4);
  const Expr level = b.look_up({4, 12, 20, 28, 36, 44, 52, 62}, b.on_grid(kIq3XxsGrid, b.byte(2 + i / 4), i) & 7);
  return with_sign(b.half(0) * (real(extra >> 28) + 0.5) * 0.5 * level,
                   of_seven_signs(bits_at(extra, i / 8 % 4 * 7, 7), i));
}

Expr odd_number(const Expr& code) { return real(code) * 2 + 1; }

Expr iq3_s(const Block& b, const Expr& i) {
  const Expr code = b.on_grid(kIq3SGrid, b.byte(2 + i / 4) | (b.field(66, 1, 1, i / 4) << 8), i);
  return with_sign(b.half(0) * odd_number(b.field(106, 4, 1, i / 32)) * odd_number(code), b.field(74, 1, 1, i));
}

Expr shifted_ternary(const Block& b, const Expr& point, const Expr& i, const Expr& shifts_down) {
  return b.look_up({0, 1, -1, 0}, b.on_grid(kIq1Grid, point, i)) + with_sign(real(0.125), shifts_down);
}

Expr iq1_s(const Block& b, const Expr& i) {
  const Expr extra = b.pair(34 + i / 32 * 2);
  const Expr point = b.byte(2 + i / 8) | (bits_at(extra, i / 8 % 4 * 3, 3) << 8);
  return b.half(0) * odd_number(bits_at(extra, 12, 3)) * shifted_ternary(b, point, i, extra >> 15);
}

Expr iq1_m(const Block& b, const Expr& i) {
  Expr scale = b.byte(49) >> 4;
  for (int part = 1; part < 4; ++part) scale = scale | ((b.byte(49 + part * 2) >> 4) << (part * 4));
  const Expr extra = b.field(32, 4, 1, i / 8);
  const Expr factor = odd_number(bits_at(b.pair(48 + i / 64 * 2), i / 16 % 4 * 3, 3));
  return float16_of_bits(scale) * factor * shifted_ternary(b, b.byte(i / 8) | ((extra & 7) << 8), i, extra >> 3);
}

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  Expr (*element)(const Block& block, const Expr& position);
};

constexpr Format kFormats[] = {
    {"q1_0", 128, 18, q1_0},    {"q2_0", 64, 18, q2_0},        {"q4_0", 32, 18, q4_0},
    {"q4_1", 32, 20, q4_1},     {"q5_0", 32, 22, q5_0},        {"q5_1", 32, 24, q5_1},
    {"q8_0", 32, 34, q8_0},     {"q8_1", 32, 36, q8_1},        {"q2_k", 256, 84, q2_k},
    {"q3_k", 256, 110, q3_k},   {"q4_k", 256, 144, q4_k},      {"q5_k", 256, 176, q5_k},
    {"q6_k", 256, 210, q6_k},   {"q8_k", 256, 292, q8_k},      {"iq1_s", 256, 50, iq1_s},
    {"iq1_m", 256, 56, iq1_m},  {"iq2_xxs", 256, 66, iq2_xxs}, {"iq2_xs", 256, 74, iq2_xs},
    {"iq2_s", 256, 82, iq2_s},  {"iq3_xxs", 256, 98, iq3_xxs}, {"iq3_s", 256, 110, iq3_s},
    {"iq4_nl", 32, 18, iq4_nl}, {"iq4_xs", 256, 136, iq4_xs},  {"tq1_0", 256, 54, tq1_0},
    {"tq2_0", 256, 66, tq2_0},  {"mxfp4", 32, 17, mxfp4},      {"nvfp4", 64, 36, nvfp4},
};

const Format& format_attr(const Node& node) {
  const std::string given = node.string_attr("format");
  std::vector<std::string> names;
  for (const Format& format : kFormats) {
    if (names.emplace_back(cat("gguf:", format.name)) == given) return format;
  }
  fail("attribute \"format\": expected one of ", join(names, ", "), ", got \"", given, '"');
}

Tensor dequantize_packed(const Node& node) {
  const Format& format = format_attr(node);
  const Ints sizes = node.ints_attr("shape");
  require(!sizes.empty(), "attribute \"shape\": expected at least one size, got none");
  checked_count(sizes, "attribute \"shape\"");
  const Shape shape = to_exprs(sizes);
  const int last = static_cast<int>(shape.size()) - 1;
  const Shape blocks = replaced(shape, last, divide_exactly(node, "the last size", shape[last], format.elements));
  const Tensor bytes = input_as(node, 0, Types::Bytes, joined(blocks, {format.bytes}));
  require(bytes.dtype() == DType::Uint8, "input 0: expected uint8, got ", bytes.dtype());
  const DType dtype = node.dtype_attr("output_dtype", DType::Float32);
  require_type("attribute \"output_dtype\"", dtype, Types::Floats);
  return node.graph().map(dtype, shape, [&](const Index& at) {
    return format.element({bytes, replaced(at, last, at[last] / format.elements)}, at[last] % format.elements);
  });
}

constexpr Operator kOperators[] = {
    {"DequantizePacked", op<dequantize_packed>, "Weights stay packed, but most formats lack a tuned product."}};

}  // namespace

Family gguf_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
