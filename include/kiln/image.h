#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace kiln {

/// How one of a model's inputs or outputs relates to pixels, which are RGBA bytes: uint8[batch,height,width,4].
/// The model's value is (byte * scale - mean) / deviation. Its type, and its 1 (grey), 3 or 4 (with alpha) channels,
/// are those that it declares.
struct ImageOptions {
  enum class Fit : std::uint8_t {
    Stretch,
    Crop,       // keeps the middle
    Letterbox,  // keeps everything, between two bars
  };
  enum class Order : std::uint8_t { Rgb, Bgr };
  enum class Layout : std::uint8_t { Auto, ChannelsFirst, ChannelsLast };

  Order order = Order::Rgb;
  Layout layout = Layout::Auto;
  /// By default 1 for a model's integers, and otherwise 1/255.
  std::optional<double> scale;
  /// In the model's order of channels. Alpha is only scaled.
  std::array<double, 3> mean{0, 0, 0};
  std::array<double, 3> deviation{1, 1, 1};

  // For an input only.
  Fit fit = Fit::Stretch;
  /// Whether it takes pixels of uint16, which count as 257ths of a byte.
  bool sixteen_bits = false;
  /// The byte in a letterbox's bars.
  double padding = 0;
  /// The size to resize to where the model leaves it open; by default the image's own.
  std::optional<std::int64_t> width;
  std::optional<std::int64_t> height;
};

}  // namespace kiln
