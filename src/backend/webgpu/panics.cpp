#include "backend/webgpu/panics.h"

#include <csetjmp>
#include <csignal>
#include <mutex>
#include <thread>

namespace kiln::webgpu {
namespace {

thread_local sigjmp_buf* way_back = nullptr;
thread_local bool has_panicked = false;
struct sigaction earlier_action{};

void on_abort(int signal, siginfo_t* info, void* context) {
  if (way_back != nullptr && info->si_code != SI_USER) siglongjmp(*way_back, 1);
  if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(signal, info, context);
  } else if (earlier_action.sa_handler == SIG_DFL) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  } else if (earlier_action.sa_handler != SIG_IGN) {
    earlier_action.sa_handler(signal);
  }
}

void install_handler() {
  struct sigaction action{};
  action.sa_sigaction = on_abort;
  // With the signal left unblocked, there is no mask to save at each call.
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
  ::sigaction(SIGABRT, &action, &earlier_action);
}

}  // namespace

bool survives(FunctionRef<void()> call) {
  static std::once_flag installed;
  std::call_once(installed, install_handler);
  sigjmp_buf here;
  if (sigsetjmp(here, /*savemask=*/0) != 0) {
    way_back = nullptr;
    has_panicked = true;
    return false;
  }
  way_back = &here;
  call();
  way_back = nullptr;
  return true;
}

void release_safely(FunctionRef<void()> release) {
  const auto attempt = [&] { static_cast<void>(survives(release)); };
  // To Rust such a thread is panicking for good, and there wgpu-native frees nothing, of any device.
  if (has_panicked) {
    std::thread(attempt).join();
  } else {
    attempt();
  }
}

}  // namespace kiln::webgpu
