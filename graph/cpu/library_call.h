#pragma once

#include "graph/cpu/jit.h"

namespace sot::graph {

/// How to launch a routine. The call has a Parameter::Code if there is an epilogue.
struct BoundLibraryCall {
  std::shared_ptr<const MachineCode> code;
  Call call;
  std::optional<Kernel> epilogue;
};

BoundLibraryCall bindLibraryCall(const LibraryCall &routine);

} // namespace sot::graph
