#pragma once

#include <memory>
#include <mutex>

namespace kiln::runtime {

/// Held around all use of Expr and of the gpu folder, neither of which is thread-safe, and never while waiting.
class Lock {
 public:
  Lock() : guard_(mutex()) {}

 private:
  static std::recursive_mutex& mutex() {
    static auto* const mutex = new std::recursive_mutex;  // never destroyed, since a static handle may outlive it
    return *mutex;
  }
  std::lock_guard<std::recursive_mutex> guard_;
};

/// Shares an object that is destroyed under the lock, whichever thread lets go of it last.
template <class T, class... Args>
std::shared_ptr<T> make_guarded(Args&&... args) {
  const Lock lock;
  return {new T(std::forward<Args>(args)...), [](const T* object) {
            const Lock lock;
            delete object;
          }};
}

}  // namespace kiln::runtime
