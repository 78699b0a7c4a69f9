#pragma once

#include <stdexcept>

namespace kiln {

/// Every failure that Kiln reports. The message names what was at fault, what was expected and what came.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The machine has neither a GPU nor a software adapter.
class NoGpuError : public Error {
 public:
  using Error::Error;
};

}  // namespace kiln
