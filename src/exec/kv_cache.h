#pragma once

#include "exec/context.h"

// Tensors that grow in place. Each is a view of the first entries in every row of a buffer with spare capacity.
namespace kiln::exec {

/// The sizes of a plan::Cache in one run.
struct CacheShape {
  int64_t rows = 0;
  int64_t entry_bytes = 0;
  int64_t length = 0;

  int64_t bytes() const { return rows * entry_bytes * length; }
};

/// Moves rows between buffers that space them differently.
class RowCopier {
 public:
  /// Requests the pipeline, which must have compiled before anything is copied.
  static std::shared_ptr<Pipeline> request(Context& context);

  explicit RowCopier(std::shared_ptr<Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}

  const std::shared_ptr<Pipeline>& pipeline() const { return pipeline_; }
  bool empty() const { return copies_.empty(); }
  /// Strides count entries.
  void add(const CacheShape& shape, BufferRef from, int64_t from_stride, BufferRef to, int64_t to_stride);
  void submit();

 private:
  struct Copy {
    BufferRef from;
    BufferRef to;
    int64_t words = 0;
  };

  std::shared_ptr<Pipeline> pipeline_;
  std::vector<Copy> copies_;
  std::vector<uint32_t> uniforms_;
};

/// A view of `length` entries that starts with the tensor `past`. It shares the buffer of `past` if that has room
/// and no longer view of it is alive; otherwise `copier` is given the work of filling a new one.
BufferRef extend(Context& context, RowCopier& copier, BufferRef past, const CacheShape& shape, int64_t length);

/// The first `length` entries of a view that has these rows and this `old_length`. Null for any other buffer, or none.
BufferRef shortened(const BufferRef& buffer, int64_t rows, int64_t old_length, int64_t length);

/// The entries that each row of a view's buffer has room for.
int64_t capacity_of(const Buffer& view);

/// A dense copy of a view. Any other buffer is returned as it is.
BufferRef dense(BufferRef buffer);

}  // namespace kiln::exec
