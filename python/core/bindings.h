#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace kiln::python {

namespace nb = nanobind;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// For an `is_aborted` that is asked without the GIL. Now and then it runs Python's signal handlers, throws what they
/// raise, and asks `is_aborted`, if that is given.
std::function<bool()> hearing_signals(std::function<bool()> is_aborted = {});

void bind_results(nb::module_& module);
void bind_session(nb::module_& module);
void bind_generation(nb::module_& module);

}  // namespace kiln::python
