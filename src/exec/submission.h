#pragma once

#include "exec/executable.h"

namespace kiln::exec {

/// Cuts one run of an executable into the parts that are submitted in turn. The workspace is busy while it lives.
class Submission {
 public:
  struct Part {
    std::span<const host::Dispatch> dispatches;
    /// The number of each in the executable's kernels.
    std::span<const int> kernels;
    double work = 0;
  };

  Submission(Executable& executable, Executable::Run run);
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;
  ~Submission() { executable_.workspace_.is_busy = false; }

  bool is_done() const { return next_ == run_.kernels.size() && is_encoded(); }
  double work_left() const { return work_left_; }
  /// Whole kernels of about this much work, or a slice of a longer one. Submit it before the next is taken.
  Part take(double budget);
  /// Likewise, but a longer kernel stays whole.
  Part take_whole(double budget);

 private:
  bool is_encoded() const { return run_.next_kernel == executable_.kernels().size(); }
  double work_of(int kernel) const;
  /// Encodes the next batch where this one is used up, and says whether there is a kernel.
  bool has_kernel();
  Part take_slice(double budget);

  Executable& executable_;
  Executable::Run run_;
  size_t next_ = 0;
  /// Of the next kernel.
  int64_t workgroups_done_ = 0;
  host::Dispatch slice_;
  double work_left_ = 0;
};

}  // namespace kiln::exec
