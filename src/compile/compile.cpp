#include "compile/compile.h"

#include "base/error.h"

namespace kiln {

plan::Plan compile::compile(graph::Graph& /*graph*/, const plan::Target& /*target*/) {
  fail("the compiler is not implemented");
}

std::string_view plan::kind_of(const Kernel& /*kernel*/) { fail("the compiler is not implemented"); }

std::string plan::describe(const Plan& /*plan*/) { fail("the compiler is not implemented"); }

}  // namespace kiln
