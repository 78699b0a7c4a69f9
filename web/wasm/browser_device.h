#pragma once

#include <exception>
#include <memory>

#include "imports.h"
#include "kiln/device.h"
#include "kiln/source.h"

namespace kiln::web {

/// The host fetches the range and starts the job again. This is no kiln::Error, so that no load falls back for it.
struct MissedRead : std::exception {};

/// Bytes that JavaScript holds, outside the WebAssembly heap.
class BrowserSource final : public Source {
 public:
  /// Takes ownership of `id`.
  explicit BrowserSource(js::SourceId id) : id_(id), size_(static_cast<std::int64_t>(js::source_size(id))) {}
  BrowserSource(const BrowserSource&) = delete;
  BrowserSource& operator=(const BrowserSource&) = delete;
  ~BrowserSource() override { js::close_source(id_); }

  js::SourceId id() const { return id_; }
  std::int64_t size() const override { return size_; }
  void read(std::int64_t offset, std::span<std::byte> into) const override {
    if (!js::read_source(id_, static_cast<double>(offset), into.data(), into.size())) throw MissedRead();
  }

 private:
  js::SourceId id_;
  std::int64_t size_;
};

inline std::optional<host::Ticket> if_issued(host::Ticket ticket) {
  return ticket == host::Ticket{} ? std::nullopt : std::optional(ticket);
}

/// The GPUDevice that the host has given to this instance of the module.
std::shared_ptr<host::Device> browser_device(host::DeviceInfo info);

}  // namespace kiln::web
