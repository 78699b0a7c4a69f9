#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln {

/// The bytes of a model or of its external data, read piece by piece so that weights need not all be in memory.
class Source {
 public:
  virtual ~Source() = default;
  virtual std::int64_t size() const = 0;
  /// Fills `into` from `offset`. Kiln asks only for ranges within size().
  virtual void read(std::int64_t offset, std::span<std::byte> into) const = 0;
};

}  // namespace kiln
