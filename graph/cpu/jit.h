#pragma once

#include "graph/cpu/kernel.h"
#include "graph/runtime/kernel_function.h"

#include <memory>

namespace sot::graph {

struct MachineCode {
  KernelFunction function = nullptr;
  /// A hash of `text` and the options.
  uint64_t id = 0;
  std::string text;
  /// Keeps the pages of the code mapped.
  std::shared_ptr<const void> owner;
};

/// Compiles those kernels for which the process holds no code yet. Throws std::runtime_error, or
/// std::length_error if more than `maxKernels` of them differ.
std::vector<std::shared_ptr<const MachineCode>>
compileKernels(llvm::ArrayRef<Kernel> kernels, bool floatTraps, size_t maxKernels = SIZE_MAX);

struct Processor;
/// An object file for any processor of the host's architecture, whether or not it could run here.
std::string generateObject(llvm::ArrayRef<const Kernel *> kernels, const Processor &target,
                           bool floatTraps);

/// The number of kernels whose code is in memory.
size_t liveKernelCount();

} // namespace sot::graph
