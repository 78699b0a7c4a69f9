// The exports behind web/src/files/outline.ts.
#include "kiln/outline.h"

#include "browser_device.h"
#include "exports.h"

namespace kiln::web {

struct Outline {
  std::function<host::OutlineStep()> take_step;
  host::OutlineStep latest;
  std::vector<double> numbers;
};

KILN_EXPORT(startOutline) Outline* kiln_start_outline() {
  return guarded([] { return new Outline{host::start_outline(std::make_shared<BrowserSource>(js::SourceId{}))}; });
}

/// The offset and size of the range to fetch, and the number of weights found; then for each its offset and size, and
/// the address and size of its location. All are valid until the next step.
KILN_EXPORT(stepOutline) const double* kiln_step_outline(Outline* outline) {
  return guarded([&] {
    const host::OutlineStep& step = outline->latest = outline->take_step();
    outline->numbers = std::vector<double>(3 + (4 * step.weights.size()));
    double* next = outline->numbers.data();
    const auto put = [&](auto... numbers) { ((*next++ = static_cast<double>(numbers)), ...); };
    put(step.offset, step.size, step.weights.size());
    for (const auto& [location, offset, size] : step.weights)
      put(offset, size, reinterpret_cast<std::uintptr_t>(location.data()), location.size());
    return outline->numbers.data();
  });
}

KILN_EXPORT(dropOutline) void kiln_drop_outline(Outline* outline) { delete outline; }

}  // namespace kiln::web
