#include "runtime/weights.h"

#include <filesystem>
#include <fstream>
#include <random>

#include "base/text.h"
#include "onnx/lower/code.h"
#include "runtime/restore.h"
#include "support/read_buffer.h"
#include "support/sessions.h"

namespace kiln::testing {
namespace {

using runtime::Access;

constexpr int64_t kSide = 96;
constexpr int64_t kMatrixBytes = kSide * kSide * 4;

class WeightsTest : public SessionFixture, public ::testing::WithParamInterface<Backend> {
 protected:
  WeightsTest() { options.backend = GetParam(); }
};
using PackingTest = WeightsTest;

Floats ramp(int64_t count) {
  Floats values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i % 1009);
  return values;
}

Fields matrix(const std::string& name) { return weight(name, DType::Float32, {kSide, kSide}, ramp(kSide * kSide)); }

Tensor identity() {
  Floats values(kSide * kSide);
  for (int64_t i = 0; i < kSide; ++i) values[i * kSide + i] = 1;
  return floats({kSide, kSide}, values);
}

/// Each branch gives w for the identity matrix: one by a product with its packed transpose, and one by `otherwise`.
Fields branching(const Fields& otherwise) {
  const Fields product = node("Transpose", {"w"}, {"t"}) + node("MatMul", {"x", "t"}, {"p"}) +
                         node("Transpose", {"p"}, {"a"}) + output("a");
  return float_input("x", {"rows", "96"}) + named_input("packs", DType::Bool, {}) + matrix("w") +
         node("If", {"packs"}, {"y"},
              graph_attribute("then_branch", product) + graph_attribute("else_branch", otherwise + output("b"))) +
         output("y");
}

bool gives_matrix(const Session& session, bool packs) {
  const Tensor flag(DType::Bool, {}, Bytes{static_cast<std::byte>(packs)});
  const Floats expected = ramp(kSide * kSide);
  return session.run({{"x", identity()}, {"packs", flag}}).at("y").to_doubles() ==
         Doubles(expected.begin(), expected.end());
}

TEST_P(WeightsTest, TheSourceIsLetGoAtLoad) {
  auto source = source_of(branching(node("Abs", {"w"}, {"b"})));
  const Session session(source, options);
  EXPECT_EQ(source.use_count(), 1);
  for (const bool packs : {true, false, true}) EXPECT_TRUE(gives_matrix(session, packs));
}

TEST_P(WeightsTest, AFileThatIsRewrittenChangesNothing) {
  const std::string path = cat(::testing::TempDir(), "kiln-rewritten-", std::random_device()(), ".onnx");
  const Bytes model = model_of(branching(node("Abs", {"w"}, {"b"})));
  std::ofstream(path).write(reinterpret_cast<const char*>(model.data()), std::ssize(model));
  const Session session = Session::from_file(path, options);
  std::ofstream(path) << std::string(model.size(), '\0');
  for (const bool packs : {true, false}) EXPECT_TRUE(gives_matrix(session, packs));
  std::filesystem::remove(path);
}

TEST_P(WeightsTest, TheHostGetsAPackedWeightBackWhenItNeedsIt) {
  const Fields handed_on = node("Identity", {"w"}, {"b"});
  const Fields in_float64 = node("Cast", {"w"}, {"d"}, int_attribute("to", 11)) + node("Abs", {"d"}, {"e"}) +
                            node("Cast", {"e"}, {"b"}, int_attribute("to", 1));
  for (const Fields& otherwise : {handed_on, in_float64}) {
    const Session session = open(branching(otherwise));
    for (const bool packs : {true, false, true}) EXPECT_TRUE(gives_matrix(session, packs));
  }
}

TEST_P(WeightsTest, ATwinOutlivesTheSessionWhoseWeightsItTook) {
  for (const Backend backend : {Backend::Gpu, Backend::Cpu, Backend::Reference}) {
    std::optional<Session> first = open(branching(node("Abs", {"w"}, {"b"})));
    EXPECT_TRUE(gives_matrix(*first, true));
    const auto twin = Access::make<Session>(Access::state(*first).program(),
                                            SessionOptions{.backend = backend, .device = options.device});
    runtime::take_weights(Access::state(twin)).get();
    first.reset();
    for (const bool packs : {true, false}) EXPECT_TRUE(gives_matrix(twin, packs));
  }
}

TEST_P(PackingTest, OnlyThePackedFormStaysAndVerifyingAddsNothing) {
  const Session session = open(branching(node("Abs", {"w"}, {"b"})));
  EXPECT_EQ(session.report().memory.weights, kMatrixBytes);
  EXPECT_TRUE(gives_matrix(session, true));
  EXPECT_EQ(session.report().memory.weights, kMatrixBytes);
  const Tensor yes(DType::Bool, {}, Bytes{std::byte{1}});
  EXPECT_TRUE(session.verify({.frames = {{{"x", identity()}, {"packs", yes}}}, .runs = 1}).passed);
  EXPECT_EQ(session.report().memory.weights, kMatrixBytes);
  const Blob& data = Access::state(session).program().code->model.graph.initializers.at(0).data;
  EXPECT_FALSE(exec::Weight::of(data)->is_at_hand());
}

TEST_P(PackingTest, AWeightThatOneBranchRoundsStaysExactForAnother) {
  const Fields rounded = node("Cast", {"w"}, {"h"}, int_attribute("to", 10)) +
                         node("Cast", {"h"}, {"f"}, int_attribute("to", 1)) + node("MatMul", {"x", "f"}, {"a"});
  const Floats thirds(kSide * kSide, 1.0F / 3);
  const Session session = open(float_input("x", {"rows", "96"}) + named_input("rounds", DType::Bool, {}) +
                               weight("w", DType::Float32, {kSide, kSide}, thirds) +
                               node("If", {"rounds"}, {"y"},
                                    graph_attribute("then_branch", rounded + output("a")) +
                                        graph_attribute("else_branch", node("Abs", {"w"}, {"b"}) + output("b"))) +
                               output("y"));
  for (const bool rounds : {true, false}) {
    const Tensor flag(DType::Bool, {}, Bytes{static_cast<std::byte>(rounds)});
    EXPECT_EQ(session.run({{"x", identity()}, {"rounds", flag}}).at("y").to_doubles(),
              Doubles(thirds.size(), rounds ? 0x1.554p-2 : thirds[0]));
  }
}

TEST_P(PackingTest, TheFirstRunFreesOriginalsBatchByBatch) {
  constexpr int64_t kLayers = 9;
  constexpr int64_t kWidth = 2048;
  constexpr int64_t kLayerBytes = kWidth * kWidth * 4;
  const Floats halves(kWidth * kWidth, 0.5F / kWidth);
  Fields graph = float_input("x0", {"rows", cat(kWidth)}) + output(cat("x", kLayers));
  for (int i = 0; i < kLayers; ++i) {
    graph += weight(cat("w", i), DType::Float32, {kWidth, kWidth}, halves);
    graph += node("Gemm", {cat("x", i), cat("w", i)}, {cat("x", i + 1)}, int_attribute("transB", 1));
  }
  const Session session = open(graph);
  EXPECT_EQ(session.run({{"x0", floats({1, kWidth}, Floats(kWidth, 1 << kLayers))}}).at(cat("x", kLayers)).to_doubles(),
            Doubles(kWidth, 1));
  EXPECT_EQ(session.report().memory.weights, kLayers * kLayerBytes);
  EXPECT_LT(session.report().memory.peak, (kLayers + 1) * kLayerBytes + exec::kBatchBytes);
}

/// Draws models whose weights are packed in the ways that the compiler knows.
class Drawing {
 public:
  static constexpr int kKinds = 18;

  explicit Drawing(int seed) : random_(seed) {
    const int64_t depth = between(65, 90);
    const int64_t width = between(65, 90);
    const int64_t vectors = width / 4 * 4 + 4;
    switch (seed % kKinds) {
      case 0: multiply(DType::Float32, depth, add(DType::Float32, {width, depth}), true); break;
      case 1: multiply(DType::Float16, depth, add(DType::Float16, {depth, width})); break;
      case 2:
        for (const int64_t columns : {vectors, vectors + 4, vectors + 12})
          multiply(DType::Float32, depth, add(DType::Float32, {depth, columns}));
        break;
      case 3: dequantise(DType::Uint8, {depth, width}, 128); break;
      case 4: dequantise(DType::Int8, {depth, width}, 3); break;
      case 5: {
        const std::string blocks = add(DType::Uint8, {2 * width, 3, 16});
        graph += weight("scales", DType::Float32, {6 * width}, Floats(6 * width, 1));
        finish(DType::Float32, {"1", "96"}, "MatMulNBits", {blocks, "scales"},
               field(7, "com.microsoft") + int_attribute("K", 96) + int_attribute("N", 2 * width) +
                   int_attribute("block_size", 32));
        break;
      }
      case 6: {
        const std::string filters = add(DType::Float32, {width, 9, 3, 3});
        graph += weight("scale", DType::Float32, {width, 1, 1}, ramp(width)) + float_input("x", {"1", "9", "5", "5"}) +
                 node("Conv", {"x", filters}, {"c"}) + node("Mul", {"c", "scale"}, {"y"}) + output("y");
        break;
      }
      case 7:
        finish(DType::Float32, {"1", "16", "4", "4"}, "ConvTranspose", {add(DType::Float32, {16, width, 2, 2})});
        break;
      case 8: {
        const std::string stack = add(DType::Float32, {2 * width, depth});
        graph += node("Split", {stack}, {"top", "bottom"}, int_attribute("num_outputs", 2));
        for (const char* half : {"top", "bottom"}) multiply(DType::Float32, depth, half, true);
        break;
      }
      case 9:
        graph += weight("scales", DType::Float32, {3 * vectors}, Floats(3 * vectors, 1));
        finish(DType::Float32, {"1", "64"}, "MatMulBnb4", {add(DType::Uint8, {96 * vectors}), "scales"},
               field(7, "com.microsoft") + int_attribute("K", 64) + int_attribute("N", 3 * vectors) +
                   int_attribute("block_size", 64) + int_attribute("quant_type", 1));
        break;
      case 10:
        // As an exporter reorders the gates of a recurrent layer.
        graph += node("Split", {add(DType::Float32, {96, depth})}, {"a", "b", "c"}, int_attribute("num_outputs", 3)) +
                 node("Concat", {"a", "c", "b"}, {"gates"}, int_attribute("axis", 0));
        multiply(DType::Float32, depth, "gates", true);
        break;
      case 11: decode_blocks("gguf:q4_0", 18, width); break;
      case 12: decode_blocks("gguf:mxfp4", 17, width); break;
      case 13: {
        const int64_t columns = 2048 + width;
        graph += weight("scales", DType::Float32, {3 * columns}, Floats(3 * columns, 1));
        finish(DType::Float32, {"1", cat(depth)}, "MatMulNBits",
               {add(DType::Uint8, {columns, 3, 16}), "scales", add(DType::Uint8, {columns, 2})},
               field(7, "com.microsoft") + int_attribute("K", depth) + int_attribute("N", columns) +
                   int_attribute("block_size", 32));
        break;
      }
      case 14:
        graph +=
            node("Transpose", {add(DType::Float32, {3, 25, depth})}, {"turned"},
                 field(5, field(1, "perm") + int_field(20, 7) + int_field(8, 1) + int_field(8, 0) + int_field(8, 2))) +
            node("Flatten", {"turned"}, {"heads"}, int_attribute("axis", 2));
        multiply(DType::Float32, depth, "heads", true);
        break;
      case 15:
        graph += node("Cast", {add(DType::Float32, {width, depth}, 8)}, {"half"}, int_attribute("to", 10));
        multiply(DType::Float16, depth, "half", true);
        break;
      case 16:
        graph += node("Cast", {add(DType::Float8E4M3FN, {width, depth})}, {"wide"}, int_attribute("to", 1));
        multiply(DType::Float32, depth, "wide", true);
        break;
      default:
        graph += int_weight("shape", {width, depth}) +
                 node("Reshape", {add(DType::Float32, {width * depth}), "shape"}, {"reshaped"});
        multiply(DType::Float32, depth, "reshaped", true);
    }
  }

  Fields graph;
  int opset = 21;
  std::map<std::string, Bytes> weights;

 private:
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }

  std::string add(DType dtype, const Dims& dims, double divisor = 7) {
    int64_t count = 1;
    for (const int64_t size : dims) count *= size;
    Bytes bytes(byte_size(dtype, count));
    for (int64_t i = 0; i < count; ++i) {
      const int64_t number = between(-128, 127);
      write_element(
          dtype, bytes.data(), i,
          is_float(dtype) ? Scalar{.real = static_cast<double>(number) / divisor} : Scalar{.integer = number});
    }
    const std::string name = cat("w", weights.size());
    graph += weight(name, dtype, dims, bytes);
    weights[name] = std::move(bytes);
    return name;
  }

  void finish(DType dtype, const Names& shape, const std::string& op_type, Names operands, const Fields& rest = {}) {
    if (outputs_ == 0) graph += named_input("x", dtype, shape);
    const std::string result = cat("y", outputs_++);
    operands.insert(operands.begin(), "x");
    graph += node(op_type, operands, {result}, rest) + output(result);
  }

  void multiply(DType dtype, int64_t depth, const std::string& by, bool transposed = false) {
    finish(dtype, {"3", cat(depth)}, "Gemm", {by}, int_attribute("transB", transposed ? 1 : 0));
  }

  void dequantise(DType dtype, const Dims& dims, uint8_t zero) {
    const std::string codes = add(dtype, dims);
    graph += weight("scale", DType::Float32, {}, Floats{0.5}) + weight("zero", dtype, {}, std::vector{zero}) +
             node("DequantizeLinear", {codes, "scale", "zero"}, {"reals"});
    multiply(DType::Float32, dims[0], "reals");
  }

  void decode_blocks(const std::string& format, int64_t block_bytes, int64_t width) {
    opset = 29;
    graph += node("DequantizePacked", {add(DType::Uint8, {width * 4 * block_bytes})}, {"reals"},
                  field(5, field(1, "format") + int_field(20, 3) + field(4, format)) +
                      field(5, field(1, "shape") + int_field(20, 7) + int_field(8, width) + int_field(8, 128)));
    multiply(DType::Float32, 128, "reals", true);
  }

  std::mt19937 random_;
  int outputs_ = 0;
};

Bytes restored_on_device(const Session& session, const exec::WeightRef& weight) {
  const exec::WeightPages pages = runtime::restore_on_device(Access::state(session), weight).get();
  Bytes bytes;
  for (const exec::BufferRef& page : pages.buffers) {
    const Bytes read = read_buffer(*page, page->capacity).get();
    bytes.insert(bytes.end(), read.begin(), read.end());
  }
  bytes.resize(weight->size());
  return bytes;
}

Bytes restored_on_host(const exec::WeightRef& weight) {
  const auto bytes = runtime::restore_on_host(weight).get();
  return {bytes.get(), bytes.get() + weight->size()};
}

TEST_P(PackingTest, EveryPackingGivesItsWeightsBackExactly) {
  const Device paging = host::adopt(calls, {.binding_limit = 8192});
  const Device whole = device();
  for (int seed = 0; seed < 2 * Drawing::kKinds; ++seed) {
    SCOPED_TRACE(seed);
    const Drawing drawing(seed);
    options.device = seed < Drawing::kKinds ? whole : paging;
    const Fields model = int_field(1, 10) + field(7, drawing.graph) + field(8, int_field(2, drawing.opset)) +
                         field(8, field(1, "com.microsoft") + int_field(2, 1));
    const Session session = Session::from_bytes(bytes_from(std::vector(model.begin(), model.end())), options);
    const onnx::Program& program = Access::state(session).program();
    const Backend other = GetParam() == Backend::Gpu ? Backend::Cpu : Backend::Gpu;
    const auto twin = Access::make<Session>(program, SessionOptions{.backend = other, .device = options.device});
    // Nothing is held beside what the kernels read.
    EXPECT_EQ(session.report().memory.weights, Access::state(session).latest.at(0)->executable->weight_bytes());
    for (const onnx::TensorData& tensor : program.code->model.graph.initializers) {
      if (!drawing.weights.contains(tensor.name)) continue;
      const exec::WeightRef weight = exec::Weight::of(tensor.data);
      const Bytes& original = drawing.weights.at(tensor.name);
      EXPECT_FALSE(weight->is_at_hand());
      EXPECT_TRUE(restored_on_device(session, weight) == original);
      EXPECT_TRUE(restored_on_device(twin, weight) == original);
      EXPECT_TRUE(restored_on_host(weight) == original);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, WeightsTest, ::testing::Values(Backend::Gpu, Backend::Cpu, Backend::Reference));
INSTANTIATE_TEST_SUITE_P(Devices, PackingTest, ::testing::Values(Backend::Gpu, Backend::Cpu));

}  // namespace
}  // namespace kiln::testing
