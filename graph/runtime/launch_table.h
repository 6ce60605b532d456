// What a compiler hands to the runtime.
#pragma once

#include "graph/runtime/device.h"
#include "graph/runtime/formula.h"

#include <memory>
#include <string>

namespace sot::graph {

namespace cuda {
struct Kernel;
} // namespace cuda

/// Runs the shared loop, if there is one, from `begin` to `end`. Returns nonzero if a check failed.
using KernelFunction = uint8_t (*)(const int64_t *parameters, int64_t begin, int64_t end,
                                   void *scratch);

struct MachineCode {
  KernelFunction function = nullptr;
  /// Equal for equal kernels.
  uint64_t id = 0;
  /// Empty for a library kernel.
  std::string text;
  /// Keeps the pages of the code mapped.
  std::shared_ptr<const void> owner;
  /// In place of `function`, in a CUDA program.
  std::shared_ptr<const cuda::Kernel> cuda;
};

/// A list of kernel launches, as plain data: it holds no address.
struct LaunchTable {
  /// A step of `sizes`.
  using SizeId = uint32_t;

  struct Argument {
    enum Kind : uint8_t { Input, Output, Arena, Scalar, Integer, Code };
    Kind kind;
    uint32_t index = 0;
    /// An Integer, or a pointer's offset in bytes.
    SizeId value = 0;
  };

  struct Launch {
    /// A position in Program::code.
    uint32_t code = 0;
    std::vector<Argument> arguments;
    SizeId extent = 0, work = 0;
    /// The shared loop may be cut at multiples of the first. The second is the least range that is
    /// cut off only in order to poll for cancellation.
    int64_t granule = 1, leastPolledRange = 1;
    /// A library kernel gets a Team in place of scratch memory, and shares out its own work.
    bool isLibraryCall = false;
    /// Such a launch is never left unfinished: a failed run undoes all of it or none.
    bool writesInput = false;
    /// In a CUDA program, `extent` counts blocks, and the fast entry needs all these to be zero.
    std::vector<SizeId> fastIfZero;
  };

  /// `undoBegin` and `commitBegin` cut these into three stages. The first holds all that may fail.
  /// If something does, the second puts back what the first changed in the inputs, with a launch
  /// for each that wrote, in reverse order. Otherwise the third finishes the run.
  std::vector<Launch> launches;
  size_t undoBegin = 0, commitBegin = 0;
  Formula sizes;
  /// What the kernels assume about the symbols.
  std::vector<SizeId> zeros, nonZeros, nonNegatives;
  /// The arena holds the temporaries, and then each thread's scratch memory.
  SizeId slotBytes = 0, scratchBytes = 0;
  /// Whether the kernels raise floating-point exceptions exactly as written.
  bool floatTraps = false;
  std::vector<unsigned> writtenInputs;
  /// See Executable.
  Formula work, largestOperation, multiplications;
  Device device = Device::Cpu;
};

/// What the profiler says about a launch.
struct LaunchSummary {
  /// Its costliest operations.
  std::string name;
  /// The origins of its nodes, with their estimated shares of its time.
  std::vector<std::pair<uint32_t, double>> origins;
  /// A flop is one arithmetic operation or function on a float.
  Formula flops, bytes;
};

struct Program {
  LaunchTable table;
  std::vector<std::shared_ptr<const MachineCode>> code;
  /// For reports only.
  struct {
    std::string text;
    std::vector<LaunchSummary> summaries;
  } notes;
};

} // namespace sot::graph
