#pragma once

#include "graph/layout.h"

namespace sot::graph {

/// A tensor in memory.
struct Placed {
  Shape shape;
  Place place;
};

/// Elementwise work on a routine's result. Its Inputs are that result and then `operands`, and its
/// last node is what gets stored.
struct Epilogue {
  std::vector<Node> nodes;
  std::vector<Place> operands;
};

/// A launch of one of the functions in routines/.
struct Routine {
  /// The operation, where ReduceSum stands for a matrix product.
  Op op;
  Placed out;
  llvm::SmallVector<Placed, 2> operands;
  Shape attributes;
  /// In simple operations on elements.
  Dim work;
  Dim extraScratchFloats;
  /// Its places have the shape of `out`.
  std::optional<Epilogue> epilogue;
};

/// Whether `node` has an operation that nothing but a routine computes.
inline bool isLayer(const Node &node) {
  return node.op == Op::Convolve || node.op == Op::MaxPool || node.op == Op::Attend;
}

/// The products that a layer adds up, or the elements that it compares.
Dim countTerms(const Graph &graph, const Node &layer);

/// Whether `node` is the sum of a matrix product that a routine computes.
bool isLargeProduct(const Graph &graph, const Node &node);

/// Whether a routine computes `node`, which then lies in memory like its operands.
bool isRoutine(const Graph &graph, const Node &node);

/// The shape under which the routine for `node` writes it.
Shape routineShape(const Node &node);

/// Whether the routine for `node` can write it to `out`, which has `routineShape`.
bool canWrite(const Node &node, const Place &out);

/// Puts a value in memory, with its last `denseAxes` axes as one dense block.
using PlaceOperand = llvm::function_ref<Place(NodeId id, size_t denseAxes)>;

Routine planRoutine(const Graph &graph, const Node &node, const Place &out, PlaceOperand place);

} // namespace sot::graph
