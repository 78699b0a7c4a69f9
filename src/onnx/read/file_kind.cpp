#include "onnx/read/file_kind.h"

#include <algorithm>

namespace kiln::onnx {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

constexpr std::string_view kPickle = "a Python pickle, such as an old PyTorch checkpoint; export the model to ONNX";

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer; fetch the file itself with `git lfs pull`"},
    {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x80\2", kPickle},
    {0, "\x80\3", kPickle},
    {0, "\x80\4", kPickle},
    {0, "\x80\5", kPickle},
    {0, "GGUF", "a GGUF file"},
    {4, "TFL3", "a TFLite model"},
    {4, "\0\0\0\0{"sv, "a safetensors file, which holds weights but no graph"},
    {0, "\x1f\x8b", "compressed with gzip"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model"},
    {0, "\x93NUMPY", "a NumPy array"},
};

}  // namespace

std::string_view recognise_other_file(std::string_view head) {
  for (const Signature& signature : kSignatures) {
    if (head.substr(std::min(signature.offset, head.size())).starts_with(signature.bytes)) return signature.kind;
  }
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n\xef\xbb\xbf"), head.size()));
  if (head.starts_with('<')) return "an HTML or XML page, such as a server's error page";
  if (head.starts_with('{')) return "JSON text";
  return {};
}

}  // namespace kiln::onnx
