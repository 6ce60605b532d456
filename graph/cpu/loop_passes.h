#pragma once

namespace llvm {
class Function;
class TargetMachine;
} // namespace llvm

namespace sot::graph {

/// Fusion's kernels are written as they should run. A function with jumps is not: its variables
/// are in memory, and its checks repeat.
void optimizeLoops(llvm::Function &function, llvm::TargetMachine &machine, unsigned vectorBytes);

} // namespace sot::graph
