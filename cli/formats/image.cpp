#include "image.h"

#include <png.h>

#include <algorithm>
#include <cmath>

#include "../compare.h"
#include "../terminal.h"

namespace kiln::cli {
namespace {

struct Layout {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 1;
  bool channels_last = false;
};

Layout layout_of(const Tensor& image) {
  std::vector<int64_t> shape = image.shape();
  while (shape.size() > 3 && shape.front() == 1) shape.erase(shape.begin());
  const auto is_channels = [](int64_t size) { return size == 1 || size == 3 || size == 4; };
  if (image.byte_size() > 0) {
    if (shape.size() == 2) return {shape[0], shape[1]};
    if (shape.size() == 3 && is_channels(shape[0])) return {shape[1], shape[2], shape[0]};
    if (shape.size() == 3 && is_channels(shape[2])) return {shape[0], shape[1], shape[2], true};
  }
  throw Error("expected an image of [H,W], [C,H,W] or [H,W,C] with 1, 3 or 4 channels, got " + type_text(image));
}

std::vector<uint8_t> pixels_of(const Tensor& image, const Layout& layout) {
  const std::vector<double> values = image.to_doubles();
  const double scale = has_fractions(image.dtype()) || image.dtype() == DType::Bool ? 255 : 1;
  const int64_t area = layout.height * layout.width;
  std::vector<uint8_t> pixels(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const double value = values[layout.channels_last ? i : i % layout.channels * area + i / layout.channels];
    pixels[i] = std::isnan(value) ? 0 : static_cast<uint8_t>(std::lround(std::clamp(value * scale, 0.0, 255.0)));
  }
  return pixels;
}

}  // namespace

std::string encode_png(const Tensor& image) {
  const Layout layout = layout_of(image);
  const std::vector<uint8_t> pixels = pixels_of(image, layout);
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(layout.width),
                .height = static_cast<png_uint_32>(layout.height),
                .format = PNG_FORMAT_GRAY};
  if (layout.channels > 1) png.format = layout.channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&png, file.data(), &size, 0, pixels.data(), 0, nullptr) == 0) throw Error(png.message);
  file.resize(size);
  return file;
}

}  // namespace kiln::cli
