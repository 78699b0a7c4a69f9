#pragma once

#include "exec/context.h"
#include "exec/size_evaluator.h"

namespace kiln::exec {

/// What stands for one of a plan's buffers in a run.
struct Bound {
  const Buffer* buffer = nullptr;
  int64_t offset = 0;
  int64_t size = 0;
};

/// The words that a kernel's uniforms take, since bindings start at multiples of 256 bytes.
size_t uniform_slice_words(const Exprs& uniforms);
/// A uniform's value as the kernel reads it.
uint32_t uniform_word(const Expr& uniform, Scalar value);

/// A uniform, with its places in a SizeEvaluator and in a buffer.
struct SymbolicWord {
  Expr uniform;
  int place = 0;
  size_t word = 0;
};

/// Kernels ready to dispatch: their pipelines, their slices of one uniform buffer and their bind groups.
class KernelList {
 public:
  /// Enough for buffers that take turns, as when state is fed back or frames overlap.
  static constexpr size_t kGroupsPerKernel = 8;

  explicit KernelList(Context& context) : context_(context) {}
  KernelList(const KernelList&) = delete;
  KernelList& operator=(const KernelList&) = delete;
  ~KernelList();

  /// Requests the pipelines and writes the uniforms that no symbol changes. Once, before all else.
  void assign(const std::vector<backend::CompiledKernel>& compiled);
  /// The pipelines that nobody has waited for.
  std::vector<host::PipelineId> uncompiled() const;
  void mark_compiled();
  void set_symbols(std::span<const int64_t> symbols);

  /// Adds a kernel again, with uniforms that the caller keeps and writes. Gives a number for encoding it, from size()
  /// on.
  int add_copy(int kernel, host::BufferRange uniforms, const uint32_t* words);
  /// The kernel that this is, or is a copy of.
  int original(int kernel) const { return kernels_[kernel].original; }

  int size() const { return size_; }
  const Pipeline& pipeline(int kernel) const { return *kernels_[kernel].pipeline; }
  const std::vector<backend::Binding>& bindings(int kernel) const { return kernels_[kernel].bindings; }
  int64_t workgroups(int kernel) const { return sizes_[kernels_[kernel].workgroups].integer; }
  double work(int kernel) const { return static_cast<double>(sizes_[kernels_[kernel].work].integer); }
  /// Appends the kernel's dispatch, unless it has no workgroups. `bound` follows the plan's buffers.
  void encode(int kernel, std::span<const Bound> bound, std::vector<host::Dispatch>& dispatches);
  /// A dispatch of `count` workgroups from `first` on, which fill their backend::Grid. Submit it before the next is
  /// made.
  host::Dispatch encode_slice(int kernel, std::span<const Bound> bound, int64_t first, int64_t count);

 private:
  struct Group {
    host::GroupId id{};
    std::vector<uint64_t> serials;
    uint64_t used_at = 0;
  };
  struct Kernel {
    std::shared_ptr<Pipeline> pipeline;
    std::vector<backend::Binding> bindings;
    host::BufferRange uniforms;
    const uint32_t* words = nullptr;
    int original = 0;
    int workgroups = 0;
    int work = 0;
    std::vector<Group> groups;
  };

  void append_uniforms(const Exprs& uniforms, Kernel& kernel);
  Group& group_for(Kernel& kernel, std::span<const Bound> bound);
  host::GroupId create_group(const Kernel& kernel, host::BufferRange uniforms, std::span<const Bound> bound);

  Context& context_;
  std::vector<Kernel> kernels_;
  int size_ = 0;
  SizeEvaluator sizes_;
  BufferRef uniform_buffer_;
  std::vector<uint32_t> words_;
  std::vector<SymbolicWord> symbolic_words_;
  uint64_t clock_ = 0;
  BufferRef slice_uniforms_;
  std::optional<host::GroupId> slice_group_;
};

}  // namespace kiln::exec
