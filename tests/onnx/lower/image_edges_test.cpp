#include "support/sessions.h"

namespace kiln::testing {
namespace {

using Fit = ImageOptions::Fit;

Tensor pixels(int64_t height, int64_t width, const std::vector<uint8_t>& rgba) {
  return {DType::Uint8, {1, height, width, 4}, bytes_from(rgba)};
}

Tensor grey_pixels(int64_t height, int64_t width, const std::vector<uint8_t>& levels) {
  std::vector<uint8_t> rgba;
  for (const uint8_t level : levels) rgba.insert(rgba.end(), {level, level, level, 255});
  return pixels(height, width, rgba);
}

class ImageEdges : public SessionFixture {
 protected:
  Session identity(const Names& shape, DType dtype = DType::Float32) {
    return open(named_input("x", dtype, shape) + node("Identity", {"x"}, {"y"}) + output("y"));
  }

  void expect_result(const Names& shape, const Tensor& x, const Dims& dims, const Doubles& values,
                     DType dtype = DType::Float32) {
    const Tensor y = identity(shape, dtype).run({{"x", x}}).at("y");
    ASSERT_EQ(y.shape(), dims);
    const Doubles actual = y.to_doubles();
    for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(actual.at(i), values[i], 1e-3) << "element " << i;
  }

  const Tensor two = pixels(1, 2, {10, 20, 30, 40, 50, 60, 70, 80});
};

TEST_F(ImageEdges, AnInputTakesTheModelsLayoutChannelsAndType) {
  options.images["x"] = {.scale = 1};
  expect_result({"1", "3", "h", "w"}, two, {1, 3, 1, 2}, {10, 50, 20, 60, 30, 70});
  expect_result({"h", "w", "4"}, two, {1, 2, 4}, {10, 20, 30, 40, 50, 60, 70, 80});
  expect_result({"h", "w"}, two, {1, 2}, {18.15, 58.15});
  options.images["x"] = {.order = ImageOptions::Order::Bgr};
  expect_result({"n", "h", "w", "3"}, two, {1, 1, 2, 3}, {30, 20, 10, 70, 60, 50}, DType::Uint8);
  EXPECT_EQ(to_string(identity({"1", "3", "8", "8"}).inputs()[0]), "uint8[1,height,width,4]");
}

TEST_F(ImageEdges, AnInputIsNormalised) {
  options.images["x"] = {};
  expect_result({"3", "1", "2"}, two, {3, 1, 2}, {10 / 255.0, 50 / 255.0}, DType::Float16);
  options.images["x"] = {.scale = 0.1, .mean = {1, 4, 7}, .deviation = {1, 2, 4}};
  expect_result({"3", "1", "2"}, two, {3, 1, 2}, {0, 4, -1, 1, -1, 0});
}

TEST_F(ImageEdges, AnInputIsStretchedCroppedOrLetterboxed) {
  const Tensor wide = grey_pixels(2, 4, {0, 70, 140, 210, 0, 70, 140, 210});
  options.images["x"] = {.scale = 1};
  expect_result({"2", "2"}, wide, {2, 2}, {50, 160, 50, 160});
  expect_result({"1", "4"}, grey_pixels(1, 2, {0, 100}), {1, 4}, {0, 25, 75, 100});
  options.images["x"] = {.scale = 1, .fit = Fit::Crop, .width = 2, .height = 2};
  expect_result({"h", "w"}, wide, {2, 2}, {70, 140, 70, 140});
  expect_result({"h", "w"}, grey_pixels(4, 2, {1, 2, 3, 4, 5, 6, 7, 8}), {2, 2}, {3, 4, 5, 6});
  options.images["x"] = {.scale = 1, .fit = Fit::Letterbox, .padding = 114};
  expect_result({"3", "2"}, wide, {3, 2}, {114, 114, 50, 160, 114, 114});
  expect_result({"2", "3"}, grey_pixels(2, 1, {1, 2}), {2, 3}, {114, 1, 114, 114, 2, 114});
}

TEST_F(ImageEdges, AnOutputBecomesPixels) {
  options.images["y"] = {};
  const Floats values{0, 1, 0.2F, 2, -1, 0.6F};
  expect_result({"3", "1", "2"}, floats({3, 1, 2}, values), {1, 1, 2, 4}, {0, 51, 0, 255, 255, 255, 153, 255});
  expect_result({"a", "b", "c"}, floats({2, 1, 3}, values), {1, 2, 1, 4}, {0, 255, 51, 255, 255, 0, 153, 255});
  expect_result({"1", "2"}, floats({1, 2}, {0.2F, 1}), {1, 1, 2, 4}, {51, 51, 51, 255, 255, 255, 255, 255});
}

TEST_F(ImageEdges, TheSameOptionsOnBothSidesGiveThePixelsBack) {
  options.images["x"] =
      options.images["y"] = {.order = ImageOptions::Order::Bgr, .mean = {0.4, 0.5, 0.6}, .deviation = {0.2, 0.3, 0.4}};
  expect_result({"1", "4", "h", "w"}, two, {1, 1, 2, 4}, {10, 20, 30, 40, 50, 60, 70, 80});
}

TEST_F(ImageEdges, OptionsThatDoNotFitAreRefused) {
  const auto refused = [&](const std::string& name, const ImageOptions& image, const Names& shape, const char* why) {
    options.images = {{name, image}};
    expect_error([&] { identity(shape); }, why);
  };
  refused("z", {}, {"3", "8", "8"}, "image \"z\": the model has no input or output");
  refused("x", {}, {"8"}, "2 to 4 axes");
  refused("x", {}, {"5", "8", "8"}, "1, 3 or 4 channels, got 5");
  refused("x", {.width = 9}, {"3", "8", "8"}, "the model's width is 8, not 9");
  refused("x", {.deviation = {1, 0, 1}}, {"3", "8", "8"}, "other than 0");
  refused("y", {.width = 8}, {"3", "8", "8"}, "an output is not resized");
}

}  // namespace
}  // namespace kiln::testing
