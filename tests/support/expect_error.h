#pragma once

#include <gtest/gtest.h>

#include "kiln/error.h"

namespace kiln::testing {

/// Expects a kiln::Error whose message holds `part`.
inline void expect_error(const std::function<void()>& action, std::string_view part) {
  try {
    action();
    ADD_FAILURE() << "expected an error with: " << part;
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find(part), std::string_view::npos) << error.what() << "\nlacks: " << part;
  }
}

}  // namespace kiln::testing
