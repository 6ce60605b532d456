#pragma once

#include "graph/runtime/launch_table.h"

#include <initializer_list>

namespace sot::graph {

/// Floating-point exceptions, numbered as NumPy does.
enum Trap : uint8_t { TrapDivide = 1, TrapOverflow = 2, TrapUnderflow = 4, TrapInvalid = 8 };

/// A span that also takes a braced list, or one item.
template <typename T> struct List : std::span<const T> {
  using std::span<const T>::span;
  List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  List(const T &item) : std::span<const T>(&item, 1) {}
};

struct OpenMp;
namespace cuda {
struct Queue;
} // namespace cuda

struct Arguments {
  /// The address of each tensor's element [0, ..., 0], aligned to its item size.
  List<void *> inputs, outputs;
  List<double> scalars;
  List<int64_t> symbols;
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
  /// Null, or where a run that fails leaves the first launch whose check failed or that trapped.
  std::optional<size_t> *failedLaunch = nullptr;
  /// Whether the first output may be left unwritten, where that saves a call of a library kernel.
  bool needsNoResult = false;
  /// For a CUDA program, which heeds only this, the tensors, the scalars and the symbols.
  const cuda::Queue *queue = nullptr;
};

/// Runs a Program.
class Executable {
public:
  explicit Executable(Program program);
  Executable(const Executable &) = delete;
  Executable &operator=(const Executable &) = delete;

  /// Returns false, with the inputs unchanged and the outputs undefined, if a check fails, a trap
  /// is raised, the symbols break an assumption of the compiler, or the run is cancelled before a
  /// write that it cannot undo. May throw std::bad_alloc before any write. Several threads may call
  /// this at once.
  ///
  /// A CUDA program is only put on its stream. It gives false for its symbols alone, with nothing
  /// launched, and throws std::runtime_error for the driver; see docs/cuda.md.
  bool run(const Arguments &arguments) const;

  Device device() const { return program_.table.device; }
  /// For each launch of a CUDA program, the blocks of its grid. Empty for unacceptable symbols.
  std::vector<int64_t> blocks(List<int64_t> symbols) const;
  /// By `LaunchTable::Launch::code`.
  const std::vector<std::shared_ptr<const MachineCode>> &code() const { return program_.code; }
  bool writesInput(unsigned input) const;
  /// A rough count of the simple operations on elements in one run.
  int64_t work(List<int64_t> symbols) const;
  /// The most elements in one of the operations that the graph was built from.
  int64_t largestOperation(List<int64_t> symbols) const;
  /// Those in its matmuls, convolutions and attention.
  int64_t multiplications(List<int64_t> symbols) const;
  /// What the temporaries of one run take.
  int64_t arenaBytes(List<int64_t> symbols) const;
  /// One for each launch; equal kernels have equal ids throughout the process.
  const std::vector<uint64_t> &kernelIds() const { return kernelIds_; }
  /// For each launch, the bytes that it moves; nothing for one that only undoes a failed run.
  std::vector<std::optional<int64_t>> traffic(List<int64_t> symbols) const;
  /// One for each launch, if it was compiled from a Graph.
  const std::vector<LaunchSummary> &summaries() const { return program_.notes.summaries; }
  int64_t flops(size_t launch, List<int64_t> symbols) const;
  /// Tells it from all others that the process has made.
  uint64_t serial() const { return serial_; }
  /// The optimised graph and its kernels.
  std::string describe() const;

private:
  class Run;
  bool measure(List<int64_t> symbols, int64_t *sizes) const;

  Program program_;
  /// By launch.
  std::vector<KernelFunction> functions_;
  std::vector<uint64_t> kernelIds_;
  /// Empty unless nothing depends on symbols.
  std::vector<int64_t> fixedSizes_;
  /// The launches from here on follow a write that can no longer be undone.
  size_t cancellableEnd_;
  size_t maxArguments_ = 0;
  uint64_t serial_;
};

} // namespace sot::graph
