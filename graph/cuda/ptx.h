#pragma once

#include "graph/cuda/emit_kernel.h"
#include "graph/runtime/launch_table.h"

namespace sot::graph::cuda {

/// The PTX of those kernels for which the process holds none yet. Throws std::runtime_error, or
/// std::length_error if more than `maxKernels` of them differ.
std::vector<std::shared_ptr<const MachineCode>> compileKernels(llvm::ArrayRef<BoundKernel> kernels,
                                                               size_t maxKernels);

} // namespace sot::graph::cuda
