#pragma once

#include "graph/fusion/summary.h"

#include <memory>

namespace sot::graph {

/// Floating-point exceptions, numbered as NumPy does.
enum Trap : uint8_t { TrapDivide = 1, TrapOverflow = 2, TrapUnderflow = 4, TrapInvalid = 8 };

struct Target {
  /// Raise every floating-point exception that the unfused program would, and honour
  /// Arguments::traps.
  bool floatTraps = false;
  /// For tests: plans loops for vectors of this size rather than the host's. LLVM splits them.
  unsigned vectorBytes = 0;
  /// A graph that needs more distinct kernels than this throws std::length_error.
  size_t maxKernels = SIZE_MAX;
};

struct OpenMp;

struct Arguments {
  /// The address of each tensor's element [0, ..., 0], aligned to its item size.
  llvm::ArrayRef<void *> inputs, outputs;
  llvm::ArrayRef<double> scalars;
  llvm::ArrayRef<int64_t> symbols;
  /// The Trap bits that fail the run.
  unsigned traps = 0;
  /// An upper bound; small kernels use one thread.
  int threads = 1;
  /// Null, or room for two readings of the clock per launch: when it began, and when it ended.
  int64_t *times = nullptr;
  /// Null, or polled by the calling thread after every few milliseconds of work; true ends the run.
  /// It must not throw, start another run, or clear the floating-point flags.
  bool (*cancelled)() = nullptr;
  /// The runtime whose threads do the work, or null for the pool. A framework's regions use its
  /// own, since two sets of threads that spin on the same cores ruin each other.
  const OpenMp *openMp = nullptr;
};

struct NestSummary;
using LaunchSummary = NestSummary;

/// A graph as machine code for this processor.
class Executable {
public:
  /// Throws std::runtime_error, std::bad_alloc, or std::length_error for too many kernels.
  static std::unique_ptr<Executable> compile(Graph graph, Target options);
  /// False where the system forbids executable memory, which a process may begin to at any time.
  static bool isPermitted();
  Executable(const Executable &) = delete;
  Executable &operator=(const Executable &) = delete;
  ~Executable();

  /// Returns false, with the inputs unchanged and the outputs undefined, if a check fails, a trap
  /// is raised, the symbols break an assumption of the compiler, or the run is cancelled before a
  /// write that it cannot undo. May throw std::bad_alloc before any write. Several threads may call
  /// this at once.
  bool run(const Arguments &arguments) const;

  bool writesInput(unsigned input) const;
  /// A rough count of the simple operations on elements in one run.
  int64_t work(llvm::ArrayRef<int64_t> symbols) const;
  /// The most elements in one of the operations that the graph was built from.
  int64_t largestOperation(llvm::ArrayRef<int64_t> symbols) const;
  /// One for each launch; equal kernels have equal ids throughout the process.
  const std::vector<uint64_t> &kernelIds() const;
  /// For each launch, the bytes that it moves; nothing for one that only undoes a failed run.
  std::vector<std::optional<int64_t>> traffic(llvm::ArrayRef<int64_t> symbols) const;
  /// One for each launch.
  const std::vector<NestSummary> &summaries() const;
  /// One for each arithmetic operation or function on a float.
  int64_t flops(size_t launch, llvm::ArrayRef<int64_t> symbols) const;
  /// Tells it from all others that the process has made.
  uint64_t serial() const;
  /// The optimised graph and its kernels.
  std::string describe() const;

private:
  struct Program;
  class Run;
  explicit Executable(std::unique_ptr<const Program> program);
  std::unique_ptr<const Program> program_;
};

} // namespace sot::graph
