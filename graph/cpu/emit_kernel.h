#pragma once

#include "graph/cpu/processor.h"
#include "graph/cpu/schedule.h"

namespace llvm {
class Module;
} // namespace llvm

namespace sot::graph {

/// Adds a KernelFunction called `name` to `module`. The kernel's sizes must be bound. Unless
/// it has jumps, the IR is final: no optimiser runs on it.
void emitKernel(llvm::Module &module, const std::string &name, const Function &kernel,
                const Processor &target, bool floatTraps);

} // namespace sot::graph
