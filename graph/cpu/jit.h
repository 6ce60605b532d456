#pragma once

#include "graph/module/module.h"
#include "graph/runtime/launch_table.h"

namespace sot::graph {

/// Compiles those kernels for which the process holds no code yet. Throws std::runtime_error, or
/// std::length_error if more than `maxKernels` of them differ.
std::vector<std::shared_ptr<const MachineCode>>
compileKernels(llvm::ArrayRef<Function> kernels, bool floatTraps, size_t maxKernels = SIZE_MAX);

struct Processor;
/// An object file for any processor of the host's architecture, whether or not it could run here.
std::string generateObject(llvm::ArrayRef<const Function *> kernels, const Processor &target,
                           bool floatTraps);

/// Chooses the folder of the disk cache.
void keepKernelsIn(const std::string &folder);

/// The number of kernels whose code is in memory.
size_t liveKernelCount();

} // namespace sot::graph
