#pragma once

#include "commands.h"

// From the command line to a session and its inputs.
namespace kiln::cli {

SessionOptions settings_without_device(const Options& options);
/// Opens the device, if the back end has one.
SessionOptions session_options(const Options& options);
std::string backend_line(const SessionOptions& options);
/// Refuses a --dim that names no dimension of these inputs.
void check_dimensions(const Options& options, const std::vector<ValueInfo>& inputs);
/// With those options and that check.
Session load(const Options& options);

/// The files of --output, by the output's name.
std::map<std::string, std::string> named_outputs(const Options& options, const std::vector<ValueInfo>& outputs);

/// Read from their files, and converted to the types that the model takes.
NamedTensors given_inputs(const Options& options, const Session& session);
NamedTensors given_inputs(const Options& options, const std::vector<ValueInfo>& needed,
                          const std::vector<ValueInfo>& overridable = {});

Trial trial_without_inputs(const Options& options);
/// Says on standard error which sizes it has made up.
Trial trial_of(const Options& options, const Session& session);

/// On the inputs that are given, and seeded ones. Only a run shows what dynamic sizes and data lead to.
void run_once(const Options& options, const Session& session);
/// Runs the session, and reads every output back.
NamedTensors run_and_read(const Session& session, const NamedTensors& inputs);

}  // namespace kiln::cli
