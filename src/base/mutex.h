#pragma once

#include <mutex>

// Threads share sessions, tensors, devices and expressions, and each of these guards itself. A session's lock is held
// through each step of a task on it. All others are brief, and a session's is never taken under them.
namespace kiln {

#ifdef __wasm__
/// The core has one thread in a page.
struct Mutex {
  void lock() {}
  void unlock() {}
};
using RecursiveMutex = Mutex;
#else
using Mutex = std::mutex;
using RecursiveMutex = std::recursive_mutex;
#endif

}  // namespace kiln
