#pragma once

#include "graph/cpu/jit.h"
#include "graph/fusion/summary.h"
#include "graph/runtime/executable.h"
#include "graph/runtime/traffic.h"

namespace sot::graph {

/// What an Executable runs: a list of launches over a table of sizes.
struct Executable::Program {
  /// A position in `sizes`.
  using SizeId = uint32_t;

  struct Argument {
    /// The first three are the kinds of BufferRef.
    enum Kind : uint8_t { Input, Output, Slot, Integer, Scalar, Epilogue };
    Kind kind;
    uint32_t index;
    /// An Integer, or a pointer's offset in bytes.
    SizeId value;
  };

  struct Launch {
    KernelFunction function = nullptr;
    llvm::SmallVector<Argument, 4> arguments;
    SizeId extent = 0, work = 0, scratchBytes = 0;
    int64_t granule = 1;
    /// A routine gets a Team in place of scratch memory, and shares out its own work.
    bool isLibraryCall = false;
    /// Such a launch is never left unfinished: a failed run undoes all of it or none.
    bool writesInput = false;
    /// The least range that is cut off only in order to poll for cancellation.
    int64_t leastPolledRange = 1;
  };

  /// The sizes and the arena's layout for one set of symbols.
  struct Frame {
    llvm::SmallVector<int64_t, 48> sizes;
    llvm::SmallVector<int64_t, 8> slotOffsets;
    /// Each thread's scratch memory lies after the slots.
    int64_t slotBytes = 0, scratchBytes = 0;
  };

  Program(Graph graph, Target options);
  /// Returns false if the symbols are not acceptable.
  bool measure(llvm::ArrayRef<int64_t> symbols, Frame &frame) const;

  std::vector<Launch> launches;
  /// The stages of Fusion.
  size_t undoBegin = 0, commitBegin = 0;
  /// The launches from here on follow a write that can no longer be undone.
  size_t cancellableEnd = 0;
  size_t maxArguments = 0;
  bool floatTraps;
  std::vector<Dim> sizes;
  /// The byte counts of the temporaries that take turns in each slot of the arena.
  std::vector<llvm::SmallVector<SizeId, 2>> slots;
  std::vector<Condition> conditions;
  /// Set if nothing depends on symbols.
  std::optional<Frame> fixedFrame;
  std::vector<unsigned> writtenInputs;
  std::vector<Dim> operationSizes;

  /// One for each launch, and those that routines call.
  std::vector<std::shared_ptr<const MachineCode>> code, epilogues;
  std::vector<uint64_t> kernelIds;
  std::vector<Traffic> traffic;
  std::string graphText;
  std::vector<NestSummary> summaries;
  uint64_t serial = 0;
};

} // namespace sot::graph
