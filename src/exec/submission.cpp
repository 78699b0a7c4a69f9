#include "exec/submission.h"

#include <algorithm>
#include <cmath>

#include "device/profile.h"

namespace kiln::exec {
namespace {

/// What starting a kernel costs, as plan::work_of counts.
constexpr double kDispatchWork = 2e5;
/// A part may be this much longer than asked, to spare a short one after it.
constexpr double kSlack = 1.5;

}  // namespace

Submission::Submission(Executable& executable, Executable::Run run) : executable_(executable), run_(std::move(run)) {
  for (int kernel = 0; kernel < executable.kernels().size(); ++kernel) {
    if (executable.kernels().workgroups(kernel) > 0)
      work_left_ += work_of(kernel) * static_cast<double>(executable.steps(kernel));
  }
  executable.workspace_.is_busy = true;
}

double Submission::work_of(int kernel) const {
  return std::max(executable_.kernels().work(kernel), 0.0) + kDispatchWork;
}

bool Submission::has_kernel() {
  if (next_ == run_.kernels.size()) {
    executable_.encode(run_);
    next_ = 0;
  }
  return !run_.kernels.empty();
}

Submission::Part Submission::take(double budget) {
  if (!has_kernel()) return {};
  const bool is_sliced = workgroups_done_ > 0 || work_of(run_.kernels[next_]) > kSlack * budget;
  return is_sliced ? take_slice(budget) : take_whole(budget);
}

Submission::Part Submission::take_whole(double budget) {
  if (!has_kernel()) return {};
  const std::vector<int>& kernels = run_.kernels;
  const size_t first = next_;
  const double most = work_left_ <= kSlack * budget ? INFINITY : budget;
  double work = work_of(kernels[next_++]);
  while (next_ < kernels.size() && work + work_of(kernels[next_]) <= most) work += work_of(kernels[next_++]);
  work_left_ -= work;
  return {std::span(run_.dispatches).subspan(first, next_ - first), std::span(kernels).subspan(first, next_ - first),
          work};
}

Submission::Part Submission::take_slice(double budget) {
  const int& kernel = run_.kernels[next_];
  const int64_t all = executable_.kernels().workgroups(kernel);
  const int64_t left = all - workgroups_done_;
  const double each = work_of(kernel) / static_cast<double>(all);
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
