#include "files.h"

#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "formats/decode_image.h"
#include "formats/image.h"
#include "formats/npy.h"
#include "formats/npz.h"

namespace kiln::cli {
namespace {

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

[[noreturn]] void fail_to(const std::string& action, const std::string& path, const std::string& cause) {
  throw Error("cannot " + action + " \"" + path + "\": " + cause);
}

std::string last_error() { return std::generic_category().message(errno); }

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

}  // namespace

std::string read_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail_to("read", path, last_error());
  std::string contents;
  std::array<char, 1 << 16> piece{};
  while (const size_t count = std::fread(piece.data(), 1, piece.size(), file.get()))
    contents.append(piece.data(), count);
  if (std::ferror(file.get()) != 0) fail_to("read", path, last_error());
  return contents;
}

std::string start_of_file(const std::string& path) {
  std::error_code error;
  const File file(std::filesystem::is_regular_file(path, error) ? std::fopen(path.c_str(), "rb") : nullptr);
  std::string start(64, '\0');
  start.resize(file ? std::fread(start.data(), 1, start.size(), file.get()) : 0);
  return start;
}

void write_file(const std::string& path, std::string_view contents) {
  const File file(std::fopen(path.c_str(), "wb"));
  if (!file || std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() ||
      std::fflush(file.get()) != 0) {
    fail_to("write", path, last_error());
  }
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail_to("make the folder", path, error.message());
}

bool is_archive(const std::string& path) {
  std::error_code error;
  return extension_of(path) == ".npz" && std::filesystem::exists(path, error);
}

NamedTensors read_archive(const std::string& path) {
  const std::string contents = read_file(path);
  try {
    return decode_npz(contents);
  } catch (const Error& error) {
    fail_to("read", path, error.what());
  }
}

Tensor read_tensor(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension == ".npz") {
    const NamedTensors arrays = read_archive(path);
    if (arrays.size() == 1) return arrays.begin()->second;
    fail_to("read", path,
            "expected one array, got " + std::to_string(arrays.size()) + "; give the file without a name");
  }
  const std::string contents = read_file(path);
  try {
    if (extension == ".npy") return decode_npy(contents);
    if (extension == ".pb") return Tensor::from_proto(std::as_bytes(std::span(contents)));
    if (is_image(contents)) return decode_image(contents);
  } catch (const Error& error) {
    fail_to("read", path, error.what());
  }
  fail_to("read", path, "expected a .npy, .npz or .pb file, a PNG or a JPEG");
}

void check_output_path(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension != ".npy" && extension != ".png") fail_to("write", path, "expected a .npy or .png file");
}

void write_tensor(const std::string& path, const Tensor& tensor) {
  std::string contents;
  try {
    contents = extension_of(path) == ".png" ? encode_png(tensor) : encode_npy(tensor);
  } catch (const Error& error) {
    fail_to("write", path, error.what());
  }
  write_file(path, contents);
}

}  // namespace kiln::cli
