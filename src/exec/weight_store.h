#pragma once

#include <unordered_map>

#include "backend/code.h"
#include "exec/weight.h"

namespace kiln::exec {

/// Stands for the contents of a Weight or Prepared buffer. Contents made in the same way have the same object.
struct Contents {
  /// Without recursion, since a chain of parts is as long as one of load kernels.
  ~Contents();

  std::shared_ptr<const Bytes> description;
  /// Those that the description names by address.
  std::vector<std::shared_ptr<Contents>> parts;
  /// Where the contents are on the GPU, while any plan holds them.
  std::weak_ptr<const Buffer> buffer;
};

using ContentsRef = std::shared_ptr<Contents>;

/// The Weight buffers that a plan has for a weight: one, unless it is larger than a binding.
std::vector<plan::Buffer> pages_of(const WeightRef& weight, const BufferPool& pool);

/// The buffers that stand for one of a plan's: its pages, or else itself.
std::vector<int> pages_of(const plan::Plan& plan, int buffer, const BufferPool& pool);

/// Owns a session's weights, and lets its plans find each other's. A description is derived from all that goes into a
/// buffer, and compared whole.
class WeightStore {
 public:
  /// For each Weight and Prepared buffer of the plan, what it holds after the load kernels; null for the others.
  std::vector<ContentsRef> identify(const plan::Plan& plan, const std::vector<backend::CompiledKernel>& load_kernels);
  ContentsRef before_loading(const plan::Buffer& buffer);
  int64_t resident_bytes() const;

  // The store keeps one copy of each weight alive, whatever plans come and go. Each of these replaces it, except that
  // one on the host stays.
  bool holds(const Weight& weight) const { return kept_.contains(&weight); }
  void keep_on_host(const WeightRef& weight, std::shared_ptr<const std::byte> bytes);
  /// Does nothing unless all its pages are on the device.
  void keep_raw(const WeightRef& weight, const BufferPool& pool);
  /// `contents` are those of the plan's buffers, of which the ones that the inverse reads are on the device.
  void keep_packed(const plan::Plan& plan, const plan::Inverse& inverse, const std::vector<ContentsRef>& contents,
                   const BufferPool& pool);

 private:
  struct KeptCopy {
    std::shared_ptr<const std::byte> on_host;
    std::shared_ptr<const DeviceCopy> on_device;
    /// Keeps the descriptions, so that a later plan finds the buffers.
    std::vector<ContentsRef> contents;
  };

  void keep_on_device(const Weight& weight, DeviceCopy copy, std::vector<ContentsRef> contents);
  ContentsRef intern(std::shared_ptr<const Bytes> description, std::vector<ContentsRef> parts = {});
  ContentsRef describe(std::string text, std::vector<ContentsRef> parts = {});
  void forget_unused();

  std::unordered_map<std::string_view, ContentsRef> by_description_;
  /// Its size after forget_unused last looked.
  size_t remembered_ = 0;
  std::unordered_map<const Weight*, KeptCopy> kept_;
};

}  // namespace kiln::exec
