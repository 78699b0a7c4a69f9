#pragma once

#include <exception>

#include "exec/buffer_pool.h"
#include "ir/plan/plan.h"

namespace kiln::exec {

/// A weight as some device holds it.
struct DeviceCopy {
  struct Array {
    DType dtype = DType::Uint8;
    /// In pieces if it is larger than a binding.
    BufferRef buffer;
  };

  /// The weight's own bytes, or the packed tensors that hold its elements.
  std::vector<Array> arrays;
  /// As in plan::Inverse, with Loads that number the arrays. Undefined for the weight's own bytes.
  Expr element;
  DType dtype = DType::Uint8;

  const BufferPool* pool() const { return arrays.front().buffer->pool; }
};

/// The data of one of a model's tensors, wherever it is now: in the model's file during the load, and after that in
/// the copies that the model's sessions keep in their WeightStores.
class Weight final : public Source, public std::enable_shared_from_this<Weight> {
 public:
  Weight(Blob file, bool stays_on_host) : size_(file.size()), stays_on_host_(stays_on_host), file_(std::move(file)) {}

  /// Null for data that is no part of a loaded model.
  static std::shared_ptr<const Weight> of(const Blob& data);

  int64_t size() const override { return size_; }
  /// Throws WeightNeeded unless it is at hand.
  void read(int64_t offset, std::span<std::byte> into) const override;
  /// For a weight that is at hand.
  void write_to(const Buffer& buffer, int64_t offset, int64_t size) const;

  /// Whether the compiler is likely to read it.
  bool stays_on_host() const { return stays_on_host_; }
  /// Whether the model reads it only through Casts to float16, so that a copy that is rounded will do.
  bool may_be_rounded() const { return may_be_rounded_; }
  void allow_rounding() { may_be_rounded_ = true; }
  bool is_at_hand() const { return file_.size() > 0 || !host_copy_.expired(); }
  std::shared_ptr<const std::byte> host_copy() const { return host_copy_.lock(); }
  /// One in `pool` if there is one, else any.
  std::shared_ptr<const DeviceCopy> device_copy(const BufferPool* pool) const;

  // These change where the data is, and never what it is. A copy counts while its owner keeps it.
  void add_copy(const std::shared_ptr<const std::byte>& copy) const { host_copy_ = copy; }
  void add_copy(const std::shared_ptr<const DeviceCopy>& copy) const;
  void close_file() const { file_ = {}; }

 private:
  int64_t size_;
  bool stays_on_host_;
  bool may_be_rounded_ = false;
  mutable Blob file_;
  mutable std::weak_ptr<const std::byte> host_copy_;
  mutable std::vector<std::weak_ptr<const DeviceCopy>> device_copies_;
};

using WeightRef = std::shared_ptr<const Weight>;

/// The host has to read a weight that only a device holds. A pass cannot wait, so the run fetches it and tries again.
struct WeightNeeded : std::exception {
  explicit WeightNeeded(WeightRef weight) : weight(std::move(weight)) {}
  const char* what() const noexcept override { return "internal error in Kiln: a weight is not on the host"; }

  WeightRef weight;
};

}  // namespace kiln::exec
