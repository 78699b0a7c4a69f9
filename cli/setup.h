#pragma once

#include "commands.h"

// From the command line to a session and its inputs.
namespace kiln::cli {

/// Opens the device, if the back end has one.
SessionOptions session_options(const Options& options);
std::optional<AdapterInfo> adapter_of(const SessionOptions& options);

/// Files by name, from NAME=FILE arguments. Where there is only one of `values`, FILE alone will do.
std::map<std::string, std::string> named_files(const std::vector<std::string>& arguments,
                                               const std::vector<ValueInfo>& values);

NamedTensors given_inputs(const Options& options, const Session& session);
/// The given inputs, and seeded random ones for the rest. Says on standard error which sizes it took to be 1.
NamedTensors given_or_seeded_inputs(const Options& options, const Session& session);

/// Runs the session, and reads every output back.
NamedTensors run_and_read(const Session& session, const NamedTensors& inputs);

}  // namespace kiln::cli
