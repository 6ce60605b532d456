#pragma once

#include "graph/codegen/processor.h"
#include "graph/cuda/schedule.h"

namespace llvm {
class Module;
} // namespace llvm

namespace sot::graph::cuda {

/// A function that is scheduled and bound.
struct BoundKernel {
  const Function *function;
  KernelSchedule schedule;
  /// How many sizes follow its parameters.
  size_t sizes;
};

/// Adds the kernel's fast or its general entry to `module`.
void emitKernel(llvm::Module &module, const std::string &name, const BoundKernel &kernel,
                const Processor &target, bool isFast);

} // namespace sot::graph::cuda
