#pragma once

#include "graph/module/module.h"
#include "graph/runtime/launch_table.h"

namespace sot::graph::cuda {

/// For a verified Module that fusion has made for CUDA. Throws as `compileKernels` does.
Program compileProgram(const Module &module, size_t maxKernels);

} // namespace sot::graph::cuda
