#include "exec/confirm_buffers.h"

namespace kiln::exec {
namespace {

/// Keeps every other run from buffers that may be invalid, also if this one is abandoned.
struct Quarantine {
  ~Quarantine() {
    workspace.is_busy = false;
    if (is_lifted) return;
    workspace.slots.clear();
    run = {};
    pool.trim();
  }

  BufferPool& pool;
  Workspace& workspace;
  Executable::Run& run;
  bool is_lifted = false;
};

void add_ids(const std::vector<BufferRef>& buffers, std::vector<host::BufferId>& ids) {
  for (const BufferRef& buffer : buffers) {
    // A cache has been copied into its new buffer already.
    if (!buffer || buffer->view) continue;
    if (buffer->pieces.empty()) ids.push_back(buffer->id);
    add_ids(buffer->pieces, ids);
  }
}

}  // namespace

Task<> confirm_buffers(Context& context, Workspace& workspace, const Executable& executable, Executable::Run& run) {
  std::vector<host::BufferId> ids;
  add_ids(workspace.slots, ids);
  add_ids(run.outputs, ids);
  const std::optional<host::Ticket> ticket = context.device->await_buffers(ids);
  if (!ticket) co_return;
  Quarantine quarantine{*context.buffers, workspace, run};
  workspace.is_busy = true;
  try {
    co_await Waits(context.device, *ticket);
  } catch (const Error& error) {
    executable.fail_for_memory(error.what());
  }
  quarantine.is_lifted = true;
}

}  // namespace kiln::exec
