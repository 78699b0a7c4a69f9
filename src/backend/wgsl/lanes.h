#pragma once

#include "backend/wgsl/module.h"

namespace kiln::wgsl {

/// The threads of a workgroup that share one result: `count` of them, `stride` apart. All are powers of two.
struct Lanes {
  int threads = 1;
  int count = 1;
  int stride = 1;
  bool uses_subgroups = false;
  /// As ThreadMapping::is_rolled.
  bool is_rolled = false;
};

/// Defines `name(value, thread_id, subgroup_size)`, which gives each of the lanes the combination of all their values.
/// All threads call it together, with a barrier between one call and the next, also to the function of the same
/// type whose workgroup memory it is `sharing`.
std::string lane_combination(Module& module, std::string_view name, const Lanes& lanes, Reducer reducer, Type type,
                             int width, std::string_view sharing = "");

}  // namespace kiln::wgsl
