#pragma once

#include "graph/codegen/jit.h"

namespace sot::graph {

/// How to launch a routine. The call has a Parameter::Code if there is an epilogue.
struct RoutineCall {
  std::shared_ptr<const MachineCode> code;
  Call call;
  std::optional<Kernel> epilogue;
};

RoutineCall bindRoutine(const Routine &routine);

} // namespace sot::graph
