#include "runtime/plans/variants.h"

#include "runtime/compile_segment.h"

namespace kiln::runtime {
namespace {

/// A plan does nearly as well just outside its class, and such a size may never come again, as with a sentence. So a
/// run counts for the square of its ratio of work, and a plan is compiled at this sum.
constexpr double kMisfitsOfPlan = 100;

SegmentRef uncompiled_variant(const CompiledSegment& known, std::span<const int64_t> symbols) {
  const auto variant = std::make_shared<CompiledSegment>(TracedSegment::copy(known.traced->segment, symbols));
  variant->traced = known.traced;
  return variant;
}

Task<> compile_in_background(Session::State& session, SegmentRef known, onnx::Ints symbols, bool replaces) {
  const SegmentRef variant = uncompiled_variant(*known, symbols);
  variant->saves_memory = replaces && known->saves_memory;
  co_await make_executable(session, *variant, exec::KeptForm::Leave);
  // A page hears of a failure some time after the call, and before the end of such a wait.
  const auto& device = context_of(*session.device).device;
  co_await Waits(device, device->await_pipelines({}));

  ++session.background_compilations;
  session.plans->add_variant(known, variant, replaces);
  for (const auto& [choice, plans] : session.partial_plans) plans->add_variant(known, variant, replaces);
  if (replaces) co_return;
  known->traced->is_closed = false;
  // A plan for other sizes may have needed far more, as where it split its sums.
  if (!session.workspace.is_busy) session.workspace.slots.clear();
}

}  // namespace

void note_misfit(Session::State& session, const SegmentRef& used, const onnx::Ints& symbols) {
  TracedSegment& traced = *used->traced;
  if (traced.is_closed || traced.variants >= TracedSegment::kMaxVariants) return;
  const double ratio = used->sizes.work_ratio(symbols);
  used->misfits += ratio * ratio;
  if (used->misfits < kMisfitsOfPlan) return;
  used->misfits = 0;
  traced.is_closed = true;
  session.background.push_back(compile_in_background(session, used, symbols, /*replaces=*/false));
}

Task<> replace_plan(Session::State& session, SegmentRef old) {
  return compile_in_background(session, old, old->segment.graph->symbols.hints(), /*replaces=*/true);
}

Task<SegmentRef> compile_saving_memory(Session::State& session, SegmentRef known, onnx::Ints symbols) {
  const SegmentRef variant = uncompiled_variant(*known, symbols);
  variant->saves_memory = true;
  co_await make_executable(session, *variant, exec::KeptForm::Update);
  co_return variant;
}

}  // namespace kiln::runtime
