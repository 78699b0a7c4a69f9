#include "decode_image.h"

#include <libexif/exif-data.h>
#include <png.h>

#include <array>
#include <cstdio>
#include <cstring>

// clang-format off: these need <cstdio>, and this order
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "../terminal.h"

namespace kiln::cli {
namespace {

constexpr std::string_view kPngStart = "\x89PNG";
constexpr std::string_view kJpegStart = "\xff\xd8";
constexpr std::string_view kExifStart{"Exif\0\0", 6};
constexpr int64_t kMaxPixels = 1 << 28;

struct Pixels {
  Pixels(int64_t height, int64_t width, DType dtype) : height(height), width(width), dtype(dtype) {
    if (height * width > kMaxPixels)
      throw Error("expected at most " + std::to_string(kMaxPixels) + " pixels, got " + list_text({height, width}));
    data.resize(height * width * pixel_bytes());
  }

  int64_t pixel_bytes() const { return 4 * bits_of(dtype) / 8; }
  unsigned char* row(int64_t y) { return reinterpret_cast<unsigned char*>(data.data()) + (y * width * pixel_bytes()); }

  int64_t height;
  int64_t width;
  DType dtype;
  std::vector<std::byte> data;
  /// EXIF's number, from 1 to 8.
  int orientation = 1;
};

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

/// From a block that has kExifStart.
int orientation_in(std::string_view data) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(bytes_of(data), static_cast<unsigned>(data.size())), exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

struct PngReader {
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp, const char* message) { throw Error(std::string("the PNG is damaged: ") + message); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
};

// libpng's simplified reader would take 16-bit values for linear ones, and change them.
Pixels decode_png(std::string_view file) {
  const PngReader reader;
  const auto& [png, info] = reader;
  png_set_read_fn(png, &file, [](png_structp from, png_bytep into, size_t size) {
    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(from));
    if (rest.size() < size) png_error(from, "it is cut short");
    std::memcpy(into, rest.data(), size);
    rest.remove_prefix(size);
  });
  png_read_info(png, info);
  Pixels pixels(png_get_image_height(png, info), png_get_image_width(png, info),
                png_get_bit_depth(png, info) == 16 ? DType::Uint16 : DType::Uint8);
  png_set_expand(png);
  png_set_gray_to_rgb(png);
  png_set_add_alpha(png, 0xffff, PNG_FILLER_AFTER);
  png_set_swap(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  std::vector<png_bytep> rows(pixels.height);
  for (int64_t y = 0; y < pixels.height; ++y) rows[y] = pixels.row(y);
  png_read_image(png, rows.data());
  png_read_end(png, info);

  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &size, &exif) != 0) {
    pixels.orientation = orientation_in(std::string(kExifStart) + std::string(exif, exif + size));
  }
  return pixels;
}

struct JpegReader {
  JpegReader() {
    jpeg.err = jpeg_std_error(&errors);
    errors.error_exit = refuse;
    errors.emit_message = [](j_common_ptr state, int level) {
      if (level < 0 && loses_pixels(*reinterpret_cast<j_decompress_ptr>(state))) refuse(state);
    };
    jpeg_create_decompress(&jpeg);
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg); }

  [[noreturn]] static void refuse(j_common_ptr state) {
    std::array<char, JMSG_LENGTH_MAX> message{};
    state->err->format_message(state, message.data());
    throw Error(std::string("the JPEG is damaged or of a rare kind: ") + message.data());
  }

  /// Of the latest warning. libjpeg would make up what is missing. The others are the quirks of cameras and editors.
  static bool loses_pixels(const jpeg_decompress_struct& jpeg) {
    switch (jpeg.err->msg_code) {
      case JWRN_EXTRANEOUS_DATA:
      case JWRN_JFIF_MAJOR:
      case JWRN_ADOBE_XFORM:
      case JWRN_NOT_SEQUENTIAL: return false;
      // Where one Huffman scan has all pixels, another warning follows unless only the end marker is missing.
      case JWRN_JPEG_EOF:
        return jpeg.progressive_mode != 0 || jpeg.arith_code != 0 || jpeg.comps_in_scan != jpeg.num_components;
      default: return true;
    }
  }

  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};
};

Pixels decode_jpeg(std::string_view file) {
  JpegReader reader;
  jpeg_decompress_struct& jpeg = reader.jpeg;
  jpeg_mem_src(&jpeg, bytes_of(file), file.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(&jpeg, TRUE);
  Pixels pixels(jpeg.image_height, jpeg.image_width, DType::Uint8);
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (!block.starts_with(kExifStart)) continue;
    pixels.orientation = orientation_in(block);
    break;
  }
  const bool is_cmyk = jpeg.out_color_space == JCS_CMYK;
  if (!is_cmyk) jpeg.out_color_space = JCS_EXT_RGBA;
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = pixels.row(jpeg.output_scanline);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_decompress(&jpeg);
  // JPEG files hold each ink inverted.
  for (unsigned char* pixel = pixels.row(0); is_cmyk && pixel != pixels.row(pixels.height); pixel += 4) {
    for (int channel = 0; channel < 3; ++channel) pixel[channel] = (pixel[channel] * pixel[3] + 127) / 255;
    pixel[3] = 255;
  }
  return pixels;
}

Pixels upright(Pixels stored) {
  const int orientation = stored.orientation;
  if (orientation < 2 || orientation > 8) return stored;
  const bool transposes = orientation >= 5;
  const bool flips_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flips_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Pixels turned(transposes ? stored.width : stored.height, transposes ? stored.height : stored.width, stored.dtype);
  const int64_t size = stored.pixel_bytes();
  for (int64_t y = 0; y < turned.height; ++y) {
    for (int64_t x = 0; x < turned.width; ++x) {
      const auto [row, column] = transposes ? std::pair(x, y) : std::pair(y, x);
      const unsigned char* from = stored.row(flips_rows ? stored.height - 1 - row : row);
      std::memcpy(turned.row(y) + (x * size), from + ((flips_columns ? stored.width - 1 - column : column) * size),
                  size);
    }
  }
  return turned;
}

}  // namespace

bool is_image(std::string_view file) { return file.starts_with(kPngStart) || file.starts_with(kJpegStart); }

bool has_sixteen_bits(std::string_view file) {
  constexpr size_t kPngDepth = 24;
  return file.starts_with(kPngStart) && file.size() > kPngDepth && file[kPngDepth] == 16;
}

Tensor decode_image(std::string_view file) {
  Pixels pixels = upright(file.starts_with(kPngStart) ? decode_png(file) : decode_jpeg(file));
  return {pixels.dtype, {1, pixels.height, pixels.width, 4}, std::move(pixels.data)};
}

}  // namespace kiln::cli
