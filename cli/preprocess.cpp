#include "preprocess.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "compare.h"
#include "convert.h"
#include "terminal.h"

namespace kiln::cli {
namespace {

using Colour = std::array<double, 4>;

struct Target {
  int64_t height = 0;
  int64_t width = 0;
  std::string channels;
  bool channels_last = false;

  int64_t depth() const { return channels == "grey" ? 1 : std::ssize(channels); }
};

Target target_of(const Tensor& pixels, const ValueInfo& input, const ImageOptions& options) {
  const std::vector<Dimension> shape = input.shape.value_or(std::vector<Dimension>(4));
  const size_t rank = shape.size();
  if (rank < 3 || rank > 5) throw Error("an image needs an input of 3 to 5 axes, but this is " + to_string(input));
  const auto is_channels = [&](size_t axis) { return shape[axis].size.value_or(2) != 2 && shape[axis].size <= 4; };
  Target target{.channels = options.channels,
                .channels_last = options.layout.empty() ? !is_channels(rank - 3) && is_channels(rank - 1)
                                                        : options.layout == "nhwc"};
  const size_t rows = target.channels_last ? rank - 3 : rank - 2;
  target.height = shape[rows].size.value_or(pixels.shape()[0]);
  target.width = shape[rows + 1].size.value_or(pixels.shape()[1]);
  const std::optional<int64_t> depth = shape[target.channels_last ? rank - 1 : rank - 3].size;
  if (target.channels.empty()) target.channels = depth == 1 ? "grey" : depth == 4 ? "rgba" : "rgb";
  if (depth.value_or(target.depth()) != target.depth())
    throw Error("an image in " + target.channels + " does not fit " + to_string(input));
  return target;
}

/// The image's pixels along one axis that make up a pixel of the result.
struct Taps {
  int64_t first = 0;
  std::vector<double> weights;
};

/// A triangle filter, widened when shrinking, as Pillow's bilinear one is. The image covers `covered` pixels in the
/// middle of the result; those outside it have no weights.
std::vector<Taps> taps_along(int64_t from, int64_t to, int64_t covered) {
  const double step = static_cast<double>(from) / static_cast<double>(covered);
  const double reach = std::max(step, 1.0);
  std::vector<Taps> all(to);
  for (int64_t i = 0; i < to; ++i) {
    const int64_t inside = i - ((to - covered) / 2);
    if (inside < 0 || inside >= covered) continue;
    const double centre = (static_cast<double>(inside) + 0.5) * step;
    all[i].first = std::max<int64_t>(std::lround(centre - reach), 0);
    double sum = 0;
    for (int64_t j = all[i].first; j < std::min<int64_t>(std::lround(centre + reach), from); ++j) {
      sum += all[i].weights.emplace_back(std::max(0.0, 1 - (std::abs(static_cast<double>(j) + 0.5 - centre) / reach)));
    }
    for (double& weight : all[i].weights) weight /= sum;
  }
  return all;
}

/// Row by row, from 0 to 255.
std::vector<Colour> resized(const Tensor& pixels, const Target& target, const std::string& resize) {
  const int64_t height = pixels.shape()[0];
  const int64_t width = pixels.shape()[1];
  const auto [least, most] = std::minmax({static_cast<double>(target.height) / static_cast<double>(height),
                                          static_cast<double>(target.width) / static_cast<double>(width)});
  const double zoom = resize == "crop" ? most : least;
  const auto taps_for = [&](int64_t from, int64_t to) {
    return taps_along(from, to,
                      resize == "stretch" ? to : std::max<int64_t>(std::lround(zoom * static_cast<double>(from)), 1));
  };
  const std::vector<Taps> columns = taps_for(width, target.width);
  const std::vector<double> values = pixels.to_doubles();
  const double unit = pixels.dtype() == DType::Uint16 ? 257 : 1;
  std::vector<Colour> colours;
  for (const Taps& down : taps_for(height, target.height)) {
    for (const Taps& across : columns) {
      Colour& colour = colours.emplace_back();
      for (int64_t y = 0; y < std::ssize(down.weights); ++y) {
        for (int64_t x = 0; x < std::ssize(across.weights); ++x) {
          const double* pixel = &values[4 * ((down.first + y) * width + across.first + x)];
          for (int channel = 0; channel < 4; ++channel)
            colour[channel] += down.weights[y] * across.weights[x] * pixel[channel] / unit;
        }
      }
    }
  }
  return colours;
}

double channel_of(const Colour& colour, const std::string& channels, int64_t channel) {
  if (channels == "grey") return (0.299 * colour[0]) + (0.587 * colour[1]) + (0.114 * colour[2]);
  return colour.at(std::string_view("rgba").find(channels[channel]));
}

double for_channel(const std::vector<double>& numbers, const char* flag, int64_t channel, int64_t depth) {
  if (numbers.size() == 1 || std::ssize(numbers) == depth) return numbers[numbers.size() == 1 ? 0 : channel];
  throw Error(format("%s: expected 1 or %d numbers, got %zu", flag, static_cast<int>(depth), numbers.size()));
}

}  // namespace

Tensor preprocess(const Tensor& pixels, const ValueInfo& input, const ImageOptions& options) {
  const Target target = target_of(pixels, input, options);
  const DType dtype = input.dtype.value_or(DType::Float32);
  const double scale = options.scale.value_or(has_fractions(dtype) ? 1.0 / 255 : 1);
  const std::vector<Colour> colours = resized(pixels, target, options.resize);
  const int64_t area = std::ssize(colours);
  const int64_t depth = target.depth();
  std::vector<double> values(area * depth);
  for (int64_t channel = 0; channel < depth; ++channel) {
    const double mean = for_channel(options.mean, "--mean", channel, depth);
    const double deviation = for_channel(options.deviation, "--deviation", channel, depth);
    if (deviation == 0) throw Error("--deviation: expected a number other than 0");
    for (int64_t i = 0; i < area; ++i) {
      const double value = (channel_of(colours[i], target.channels, channel) * scale - mean) / deviation;
      values[target.channels_last ? (i * depth) + channel : (channel * area) + i] =
          has_fractions(dtype) ? value : std::round(value);
    }
  }
  std::vector<int64_t> shape(input.shape ? input.shape->size() - 3 : 1, 1);
  shape.insert(shape.end(), {target.height, target.width});
  shape.insert(target.channels_last ? shape.end() : shape.end() - 2, depth);
  return converted({DType::Float64, std::move(shape), std::as_bytes(std::span(values))}, dtype);
}

}  // namespace kiln::cli
