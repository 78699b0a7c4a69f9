#pragma once

#include "exec/loader.h"
#include "runtime/session.h"

namespace kiln::runtime {

/// Gets a weight's own bytes onto a session's device, from wherever it is. Packed tensors are moved as they are and
/// unpacked at the destination, so another device only has to be able to read its buffers back.
class Restoration {
 public:
  Restoration(Session::State& session, exec::WeightRef weight) : session_(session), weight_(std::move(weight)) {}
  Restoration(const Restoration&) = delete;
  Restoration& operator=(const Restoration&) = delete;
  ~Restoration() = default;

  /// As exec::Loader::step. From the last on, the session's plans find the pages for as long as this lives.
  bool step(exec::Waits& waits);
  /// An upload from a file may still be under way.
  const std::vector<exec::BufferRef>& pages() const { return pages_; }

 private:
  void fetch(exec::Waits& waits);
  void compile_unpacking();
  void unpack();
  void publish(FunctionRef<exec::BufferRef(size_t page, const plan::Buffer& planned)> make);

  Session::State& session_;
  exec::WeightRef weight_;
  std::shared_ptr<const exec::DeviceCopy> copy_;
  /// The copy's arrays.
  std::vector<onnx::LiveTensor> arrays_;
  exec::Workspace workspace_;
  std::optional<exec::Executable> unpacking_;
  std::optional<exec::Loader> loader_;
  std::vector<exec::BufferRef> pages_;
  std::vector<exec::ContentsRef> contents_;
};

/// Gets a weight's own bytes to the host, from wherever it is.
class HostRestoration {
 public:
  /// Nothing may be pending in `waits` at take().
  HostRestoration(exec::WeightRef weight, exec::Waits& waits);

  /// The weight is at hand for as long as the result lives.
  std::shared_ptr<const std::byte> take();

 private:
  exec::WeightRef weight_;
  std::shared_ptr<const exec::DeviceCopy> copy_;
  std::vector<std::shared_ptr<const std::byte>> arrays_;
};

}  // namespace kiln::runtime
