#pragma once

#include "graph/cpu/kernel.h"
#include "graph/cpu/processor.h"

namespace llvm {
class Module;
} // namespace llvm

namespace sot::graph {

/// Adds a KernelFunction called `name` to `module`. The kernel's parameters must be bound. The IR
/// is final: no optimiser runs on it.
void emitKernel(llvm::Module &module, const std::string &name, const Kernel &kernel,
                const Processor &target, bool floatTraps);

} // namespace sot::graph
