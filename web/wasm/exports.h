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

/// A load, a run, the reading of its status, or a check under way.
struct Job {
  template <class Result>
  Result take() const {
    return static_cast<host::DriverFor<Result>&>(*driver).take();
  }

  std::unique_ptr<host::Driver> driver;
  /// Takes a check's result, as JSON.
  std::string (*take_json)(const Job&) = nullptr;
  /// Makes its driver, anew after the core has missed bytes that the host had to fetch.
  std::function<void(Job&)> start;
  /// Of a run, which may outlast the host's own handle; and how many plans it had compiled before the run.
  std::optional<Session> session;
  int compilations = 0;
};

Job* started(std::function<void(Job&)> start);

/// Both last as long as the module, so that a tensor can outlive its session and go to the next.
const Device& gpu_device();
const Device& cpu_device();

const double* scratch_start();
/// Makes room for so many.
double* scratch_numbers(std::size_t count);
std::string scratch_text(std::size_t size);
/// The scratch area holds the key, a zero and the value.
void add_scratch_pair(std::map<std::string, std::string>& pairs, std::size_t size);

/// The one that has been put together since newTrial.
Trial take_trial();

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
