#pragma once

#include <unordered_map>

#include "gpu/buffer_pool.h"
#include "wgsl/shader.h"

namespace kiln::gpu {

/// Stands for the contents of a Weight or Prepared buffer. Contents made in the same way have the same object.
struct Contents {
  std::shared_ptr<const Bytes> description;
  /// Those that the description names by address.
  std::vector<std::shared_ptr<Contents>> parts;
  /// Where the contents are on the GPU, while any plan holds them.
  std::weak_ptr<const Buffer> buffer;
};

using ContentsRef = std::shared_ptr<Contents>;

/// Lets the plans of a session find each other's weights. A description is derived from all that goes into a buffer,
/// and compared whole.
class WeightStore {
 public:
  /// For each Weight and Prepared buffer of the plan, what it holds after the load kernels; null for the others.
  std::vector<ContentsRef> identify(const plan::Plan& plan, const std::vector<wgsl::Shader>& load_shaders);
  int64_t resident_bytes() const;

 private:
  ContentsRef intern(std::shared_ptr<const Bytes> description, std::vector<ContentsRef> parts = {});
  ContentsRef describe(std::string text, std::vector<ContentsRef> parts = {});
  ContentsRef before_loading(const plan::Buffer& buffer);
  void forget_unused();

  std::unordered_map<std::string_view, ContentsRef> by_description_;
};

}  // namespace kiln::gpu
