#pragma once

#include "runtime/job.h"
#include "runtime/specialisation.h"

namespace kiln::runtime {

/// Reads a model, and compiles its first segment if the input shapes are all static.
class Loading final : public Job {
 public:
  Loading(std::shared_ptr<const Source> model, SessionOptions options)
      : model_(std::move(model)), options_(std::move(options)) {}

  Session take();

 private:
  bool step() override;
  void compile_ahead(Session::State& session);

  std::shared_ptr<const Source> model_;
  SessionOptions options_;
  std::optional<Session> session_;
  std::optional<Specialisation> specialisation_;
};

}  // namespace kiln::runtime
