#pragma once

#include <exception>
#include <functional>
#include <new>
#include <string_view>
#include <type_traits>

#include "imports.h"
#include "kiln/host.h"

// What the files that define exports share.
#define KILN_EXPORT(name) extern "C" __attribute__((export_name(#name)))

namespace kiln::web {

/// A load, a run, the reading of its status, or a check under way. A check gives JSON.
struct Job {
  std::unique_ptr<host::Task<Session>> load;
  std::unique_ptr<host::Task<std::vector<Tensor>>> run;
  std::unique_ptr<host::Task<bool>> status;
  std::unique_ptr<host::Task<std::string>> check;
  /// Makes its task, anew after the core has missed bytes that the host had to fetch.
  std::function<void(Job&)> start;
  /// Of a run, which may outlast the host's own handle; and how many plans it had compiled before the run.
  std::optional<Session> session;
  int compilations = 0;
};

Job* started(std::function<void(Job&)> start);

std::string scratch_text(std::size_t size);

inline void reject(std::string_view message) { js::reject(message.data(), message.size()); }

/// Hands an exception to the host, which throws it once the export has returned.
template <class Body>
std::invoke_result_t<Body> guarded(Body body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    reject("out of WebAssembly memory");
  } catch (const std::exception& error) {
    reject(error.what());
  }
  return std::invoke_result_t<Body>();
}

}  // namespace kiln::web
