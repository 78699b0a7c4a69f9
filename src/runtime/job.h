#pragma once

#include "exec/waits.h"

namespace kiln::runtime {

/// Work in steps, between which it may have to wait for the device.
class Job {
 public:
  virtual ~Job() = default;

  /// Takes steps under the lock until the job is finished, or must wait for the returned request.
  const exec::Waits::Request* advance();
  /// Blocks until the job is finished.
  void finish();

 protected:
  /// Called when nothing is pending in `waits`. Returns whether it was the last step.
  virtual bool step() = 0;

  /// What the next step must wait for, if anything.
  virtual const exec::Waits::Request* awaited() { return waits.pending(); }

  exec::Waits waits;

 private:
  bool finished_ = false;
  bool failed_ = false;
};

}  // namespace kiln::runtime
