#pragma once

#include "graph/fusion/nest.h"

namespace sot::graph {

struct Temporary {
  DType dtype;
  Dim elements;
};

/// A graph as a sequence of loop nests.
struct Fusion {
  /// In the order of execution, which `undoBegin` and `commitBegin` cut into three stages. The
  /// first holds all that may fail. If something does, the second puts back what the first changed
  /// in the inputs. Otherwise the third finishes the run.
  std::vector<Nest> nests;
  size_t undoBegin = 0, commitBegin = 0;
  std::vector<Temporary> temporaries;
  /// What the nests assume about the symbols.
  std::vector<Condition> conditions;

  /// A dense temporary whose axes lie in memory in the given order, outermost first; or
  /// else row-major.
  MemRef allocate(DType dtype, llvm::ArrayRef<Dim> shape, llvm::ArrayRef<size_t> order = {});
};

/// Decides which values lie in memory and which loops compute the rest. Stores go straight to the
/// inputs where no later read would see them, and through a temporary otherwise.
Fusion fuse(const Graph &graph, bool floatTraps);

/// A function for each nest, and an entry that calls them in order.
Module emitModule(const Graph &graph, const Fusion &fusion);

/// The dtype of a buffer, and how many distinct elements it has.
Temporary describeBuffer(const Graph &graph, const Fusion &fusion, BufferRef buffer);

/// The part of `fuse` that forms nests, heedless of conflicts and failure. The stores marked in
/// `staged` are computed into temporaries, and copied to the inputs by the last nests.
Fusion formNests(const Graph &graph, bool floatTraps, const std::vector<bool> &staged);

} // namespace sot::graph
