#include "compile/schedule/candidates.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "base/text.h"
#include "compile/schedule/split_reduction.h"
#include "compile/schedule/thread_mapping.h"
#include "compile/schedule/tiles.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using plan::Kernel;
using plan::KernelKind;

/// WebGPU does not say how wide a GPU is, and those of one family differ tenfold.
struct Width {
  std::string_view name;
  double factor = 1;
};
constexpr Width kWidths[] = {{"more-cores", 4}, {"fewer-cores", 0.25}};

// It decides which kinds of kernel there are, and a thread for each result could take a GPU minutes.
bool suits_same_kernels(const DeviceProfile& a, const DeviceProfile& b) {
  return a.avoids_barriers == b.avoids_barriers;
}

DeviceProfile profile_of_rule(const DeviceProfile& own, std::string_view name) {
  for (const DeviceProfile& other : gpu_profiles()) {
    if (other.name == name && name != own.name && suits_same_kernels(own, other)) return other;
  }
  DeviceProfile scaled = own;
  if (const Width* width = std::ranges::find(kWidths, name, &Width::name); width != std::end(kWidths)) {
    scaled.cores = std::max(own.cores * width->factor, 1.0);
    scaled.busy_threads *= width->factor;
  }
  return scaled;
}

/// Has a compilation go by another profile for as long as it lives.
class ProfileScope {
 public:
  ProfileScope(Target& target, const DeviceProfile& profile)
      : target_(target), own_(std::exchange(target.profile, &profile)) {}
  ProfileScope(const ProfileScope&) = delete;
  ProfileScope& operator=(const ProfileScope&) = delete;
  ~ProfileScope() { target_.profile = own_; }

 private:
  Target& target_;
  const DeviceProfile* own_;
};

Schedule schedule_threads(const Compilation& compilation, Kernel kernel) {
  int splits = 1;
  if (kernel.kind == KernelKind::Rows) {
    splits = map_rows(compilation, kernel);
  } else {
    map_elementwise(compilation.profile(), compilation.plan, kernel);
  }
  return {.mapping = kernel.mapping, .splits = splits};
}

Schedule schedule_product(const Compilation& compilation, const Kernel& kernel) {
  const auto [tile, splits] = choose_tiling(compilation, kernel);
  // Splitting parts the epilogue from the statistics, and needs bindings of its own.
  const bool can_split =
      splits > 1 && kernel.loops.size() == 1 && buffers_of(kernel).size() < compilation.target.max_bindings;
  const bool shares_results = kernel.kind != KernelKind::Gemm && tile.matrices.side == 0;
  plan::ThreadMapping mapping = kernel.mapping;
  mapping.uses_subgroups = shares_results && compilation.target.features.subgroups;
  return {tile, mapping, can_split ? splits : 1};
}

bool has_tile(const Kernel& kernel) {
  return kernel.kind == KernelKind::Gemm || kernel.kind == KernelKind::Gemv || kernel.kind == KernelKind::Attention;
}

std::string key_of(const Target& target, const std::string& size_class) {
  return cat(target.profile->name, ' ', size_class);
}

std::vector<double> sizes_of(const Compilation& compilation, const Kernel& kernel) {
  if (!has_tile(kernel)) {
    std::vector<double> sizes{vectors_in(compilation, kernel.axes, 1)};
    if (!kernel.loops.empty()) sizes.push_back(vectors_in(compilation, kernel.loops[0].reduce_axes, 1));
    return sizes;
  }
  const ProductSize size = product_size(compilation, kernel);
  std::vector<double> sizes{size.batch, size.rows, 4 * size.columns, 4 * size.depth};
  if (kernel.kind == KernelKind::Attention) sizes.push_back(compilation.count({kernel.loops[0].reduce_axes[0].arg(0)}));
  return sizes;
}

uint64_t nearest_power(double size) { return std::bit_floor(static_cast<uint64_t>(size * std::numbers::sqrt2)); }

}  // namespace

bool is_tunable(const Kernel& kernel) {
  return has_tile(kernel) || kernel.kind == KernelKind::Rows || !kernel.mapping.patch.empty();
}

std::vector<std::string_view> candidate_names(const Target& target) {
  const DeviceProfile& own = *target.profile;
  std::vector<std::string_view> names{own.name};
  for (const DeviceProfile& other : gpu_profiles()) {
    if (other.name != own.name && suits_same_kernels(own, other)) names.push_back(other.name);
  }
  for (const Width& width : kWidths) names.push_back(width.name);
  return names;
}

std::optional<Winner> find_winner(const Target& target, const std::string& size_class) {
  const std::optional<Winner> found = target.winners ? target.winners->find(key_of(target, size_class)) : std::nullopt;
  return found && std::ranges::count(candidate_names(target), found->schedule) > 0 ? found : std::nullopt;
}

void keep_winner(const Target& target, const std::string& size_class, const Winner& winner) {
  target.winners->keep(key_of(target, size_class), winner);
}

Schedule choose_schedule(Compilation& compilation, const Kernel& kernel, std::string_view name) {
  const DeviceProfile profile = profile_of_rule(compilation.profile(), name);
  const ProfileScope scope(compilation.target, profile);
  Schedule schedule = has_tile(kernel) ? schedule_product(compilation, kernel) : schedule_threads(compilation, kernel);
  if (schedule.splits > 1 && !has_room_for_parts(compilation, kernel, schedule.splits)) schedule.splits = 1;
  return schedule;
}

void apply_schedule(const Compilation& compilation, plan::Plan& plan, Kernel kernel, const Schedule& schedule,
                    std::vector<Kernel>& kernels) {
  kernel.tile = schedule.tile;
  kernel.mapping = schedule.mapping;
  Kernel& scheduled = kernels.emplace_back(std::move(kernel));
  if (schedule.splits <= 1) return;
  Kernel rest = split_reduction(compilation, plan, scheduled, schedule.splits);
  rest.repeat = scheduled.repeat;
  kernels.push_back(std::move(rest));
}

std::string size_class_of(const Compilation& compilation, const Kernel& kernel) {
  // Whether a reduction runs as rows or as a window is for its schedule to say.
  std::string text(kernel.kind == KernelKind::Rows && !kernel.along_reduction ? "columns" : kind_of(kernel));
  const std::vector<double> sizes = sizes_of(compilation, kernel);
  for (size_t i = 0; i < sizes.size(); ++i) text += cat(i == 0 ? ' ' : 'x', nearest_power(sizes[i]));
  Exprs values;
  if (kernel.loops.empty()) {
    text += cat(" patch ", kernel.mapping.patch);
    for (const plan::Store& store : kernel.stores) values.insert(values.end(), {store.target, store.value});
  } else {
    // A convolution has several axes, and a Gemv that finds its row's norm several loops.
    text += cat(" axes ", kernel.loops[0].reduce_axes.size());
    if (kernel.loops.size() > 1) text += cat(" loops ", kernel.loops.size());

    values = kernel.loops[0].terms;
  }
  uint64_t types = 0;
  for (const Expr& read : loads_in(values)) types |= uint64_t{1} << static_cast<int>(read->dtype);
  for (; types != 0; types &= types - 1) text += cat(' ', static_cast<DType>(std::countr_zero(types)));
  return text + (kernel.has_half_factors ? " halves" : "");
}

}  // namespace kiln::compile
