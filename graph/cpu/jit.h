#pragma once

#include "graph/codegen/kernel_cache.h"
#include "graph/module/module.h"

namespace sot::graph {

/// Compiles those kernels for which the process holds no code yet. Throws std::runtime_error, or
/// std::length_error if more than `maxKernels` of them differ.
std::vector<std::shared_ptr<const MachineCode>>
compileKernels(llvm::ArrayRef<Function> kernels, bool floatTraps, size_t maxKernels = SIZE_MAX);

/// An object file for any processor of the host's architecture, whether or not it could run here.
std::string generateObject(llvm::ArrayRef<const Function *> kernels, const Processor &target,
                           bool floatTraps);

} // namespace sot::graph
