#pragma once

#include "terminal.h"

// What the commands print of a session's results, and Python too.
namespace kiln::cli {

Lines lines_of(const Report& report);
Lines lines_of(const Verification& verification);
Lines lines_of(const Profile& profile);

/// "label: node: reason" for each.
Lines note_lines(const std::string& label, const std::vector<Report::Note>& notes);
/// Warnings of outputs that have NaNs or infinities, or are constant.
Lines oddity_lines(const std::vector<Verification::Output>& outputs);

}  // namespace kiln::cli
