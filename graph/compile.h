// The compiler's front door.
#pragma once

#include "graph/cpu/processor.h"
#include "graph/ir/graph.h"
#include "graph/runtime/executable.h"

namespace sot::graph {

struct Function;
struct Module;

/// What to compile for. The CPU is the host's, up to `limitIsa`.
struct Target {
  /// Raise every floating-point exception that the unfused program would, and honour
  /// Arguments::traps.
  bool floatTraps = false;
  /// For tests: plans loops for vectors of this size rather than the host's. LLVM splits them.
  unsigned vectorBytes = 0;
  /// A program that needs more distinct kernels than this throws std::length_error.
  size_t maxKernels = SIZE_MAX;
  /// Compiling for CUDA needs neither a device nor its driver.
  Device device = Device::Cpu;
};

/// Why CUDA kernels cannot compute a node, if they cannot. `compile` throws that for a live one.
std::optional<std::string> findCudaObstacle(const Node &node);

/// These throw std::runtime_error, std::bad_alloc, or std::length_error for too many kernels.
std::unique_ptr<Executable> compile(Graph graph, const Target &target);
/// Only for the CPU.
std::unique_ptr<Executable> compile(const Module &module, const Target &target);
/// For a function that binds its own symbols and has its schedules, which its user calls as a
/// KernelFunction. If it exits, the address of an array for the number and the live values follows
/// its parameters.
std::shared_ptr<const MachineCode> compile(const Function &function);

/// False where the system forbids executable memory, which a process may begin to at any time.
bool canCompile();

/// Where machine code is kept between processes; nowhere if empty, as it is at first.
void useCacheFolder(const std::string &folder);

} // namespace sot::graph
