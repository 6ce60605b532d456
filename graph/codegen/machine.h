// What each back end needs around LLVM's code generator. These throw std::runtime_error.
#pragma once

#include "graph/codegen/processor.h"

#include <memory>

namespace llvm {
class Function;
class TargetMachine;
} // namespace llvm

namespace sot::graph {

/// One that contracts nothing to FMA. The caller has initialised LLVM's target.
std::unique_ptr<llvm::TargetMachine> createMachine(const Processor &target);

/// The code generator aborts the process on malformed IR.
void verifyForLlvm(const llvm::Function &function);

/// The symbol of a kernel, by its position among those that are compiled together.
inline std::string kernelName(size_t position) { return "kernel" + std::to_string(position); }

} // namespace sot::graph
