#pragma once

#include "device/winners.h"
#include "ir/plan/kernel.h"

namespace kiln::plan {

/// What it takes to give a kernel another schedule.
struct Tunable {
  /// As it was before it had any.
  Kernel kernel;
  std::string size_class;
  /// The rule that it has been scheduled by.
  Winner chosen;
};

}  // namespace kiln::plan
