#pragma once

#include "graph/codegen/target.h"
#include "graph/fusion/kernel.h"

namespace llvm {
class Module;
} // namespace llvm

namespace sot::graph {

/// Adds a KernelFunction called `name` to `module`. The kernel's parameters must be bound. The IR
/// is final: no optimiser runs on it.
void emitKernel(llvm::Module &module, const std::string &name, const Kernel &kernel,
                const Target &target, bool floatTraps);

} // namespace sot::graph
