#include "exec/submission.h"

#include <algorithm>

#include "device/profile.h"

namespace kiln::exec {
namespace {

/// What starting a kernel costs, as plan::work_of counts.
constexpr double kDispatchWork = 2e5;
/// A part may be this much longer than asked, to spare a short one after it.
constexpr double kSlack = 1.5;

}  // namespace

Submission::Submission(Executable& executable, Executable::Run run) : executable_(executable), run_(std::move(run)) {
  const KernelList& kernels = executable.kernels();
  kernels_.reserve(run_.dispatches.size());
  for (int kernel = 0; kernel < kernels.size(); ++kernel) {
    if (kernels.workgroups(kernel) <= 0) continue;
    kernels_.push_back(kernel);
    work_left_ += work_of(kernels_.size() - 1);
  }
  executable.workspace_.is_busy = true;
}

double Submission::work_of(size_t dispatch) const {
  return std::max(executable_.kernels().work(kernels_[dispatch]), 0.0) + kDispatchWork;
}

Submission::Part Submission::take(double budget) {
  if (workgroups_done_ > 0 || work_of(next_) > kSlack * budget) return take_slice(budget);
  const size_t first = next_;
  double work = work_left_;
  if (work <= kSlack * budget) {
    next_ = kernels_.size();
  } else {
    for (work = work_of(next_++); !is_done() && work + work_of(next_) <= budget;) work += work_of(next_++);
  }
  work_left_ -= work;
  return {std::span(run_.dispatches).subspan(first, next_ - first), std::span(kernels_).subspan(first, next_ - first),
          work};
}

Submission::Part Submission::take_slice(double budget) {
  const int& kernel = kernels_[next_];
  const int64_t all = executable_.kernels().workgroups(kernel);
  const int64_t left = all - workgroups_done_;
  const double each = work_of(next_) / static_cast<double>(all);
  const double wanted = std::max<double>(budget / each, executable_.context_.target.profile->least_slice);
  int64_t count = kSlack * wanted >= static_cast<double>(left) ? left : static_cast<int64_t>(wanted);
  // Only past the kernel's end do the spare workgroups of a grid idle.
  if (count < left && count > backend::kGridWidth) count -= count % backend::kGridWidth;
  slice_ = count == all ? run_.dispatches[next_]
                        : executable_.kernels_.encode_slice(kernel, executable_.bound_, workgroups_done_, count);
  workgroups_done_ = count == left ? 0 : workgroups_done_ + count;
  if (count == left) ++next_;
  const double work = each * static_cast<double>(count);
  work_left_ -= work;
  return {{&slice_, 1}, {&kernel, 1}, work};
}

}  // namespace kiln::exec
