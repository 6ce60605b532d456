#pragma once

#include "graph/ir/layout.h"

namespace sot::graph {

/// A tensor in memory.
struct ShapedRef {
  Shape shape;
  MemRef place;
  DType dtype = DType::F32;
};

/// Elementwise work on a routine's result. Its Inputs are that result and then `operands`, and its
/// last node is what gets stored.
struct Epilogue {
  std::vector<Node> nodes;
  std::vector<MemRef> operands;
};

/// A launch of a library kernel.
struct LibraryCall {
  /// The operation, where ReduceSum stands for a matrix product.
  Op op;
  /// A row of the table in runtime/library/kernels.cpp.
  llvm::StringRef kernel;
  ShapedRef out;
  /// The other results of a node that has several. The kernel finds them after its operands.
  llvm::SmallVector<ShapedRef, 0> moreResults;
  llvm::SmallVector<ShapedRef, 2> operands;
  Shape attributes;
  /// In simple operations on elements.
  Dim work;
  Dim extraScratchFloats;
  /// Its places have the shape of `out`.
  std::optional<Epilogue> epilogue;
};

/// Whether `node` has an operation that nothing but a routine computes.
inline bool isLibraryOp(const Node &node) {
  return node.op == Op::Conv || node.op == Op::MaxPool || node.op == Op::Attention;
}

/// The products that a layer adds up, or the elements that it compares.
Dim countTerms(const Graph &graph, const Node &layer);

/// Whether `node` is the sum of a matrix product that a routine computes.
bool isLargeProduct(const Graph &graph, const Node &node);

/// Whether a routine computes `node`, which then lies in memory like its operands.
bool isLibraryCall(const Graph &graph, const Node &node);

/// The shape under which the routine for `node` writes it.
Shape libraryShape(const Node &node);

/// Whether the routine for `node` can write it to `out`, which has `libraryShape`.
bool canWrite(const Node &node, const MemRef &out);

/// Puts a value in memory, with its last `denseAxes` axes as one dense block.
using PlaceOperand = llvm::function_ref<MemRef(NodeId id, size_t denseAxes)>;

LibraryCall planLibraryCall(const Graph &graph, const Node &node, const MemRef &out,
                            PlaceOperand place);

} // namespace sot::graph
