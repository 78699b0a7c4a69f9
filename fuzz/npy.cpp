// A .npy file is refused, or comes back the same after it is written and read again.
#include "../cli/formats/npy.h"

#include <algorithm>
#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::optional<kiln::Tensor> tensor;
  try {
    tensor = kiln::cli::decode_npy({data, size});
  } catch (const kiln::Error&) {
    return 0;
  }
  const kiln::Tensor again = kiln::cli::decode_npy(kiln::cli::encode_npy(*tensor));
  if (again.dtype() != tensor->dtype() || again.shape() != tensor->shape() ||
      !std::ranges::equal(again.data(), tensor->data()) ||
      (again.dtype() == kiln::DType::String && again.strings() != tensor->strings())) {
    std::abort();
  }
  return 0;
}
