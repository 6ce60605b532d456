#pragma once

#include "graph/ir/graph.h"

// Functions that add a node to a graph, or return a simpler value that equals it. They compose
// views and drop those that change nothing, and trust their arguments.

namespace sot::graph {

/// When a slice of a Concat becomes a Concat of slices.
enum class Cut : uint8_t {
  /// If it lies in one part or is small. Large ones stay whole, or stencils would splinter.
  IfCheap,
  Always,
};

NodeId addReshape(Graph &graph, NodeId source, Shape shape);
NodeId addPermute(Graph &graph, NodeId source, llvm::ArrayRef<int64_t> order);
/// Undoes what the Permute `view` does.
NodeId addUnpermute(Graph &graph, NodeId source, const Node &view);
NodeId addSlice(Graph &graph, NodeId source, size_t axis, Dim start, Dim length, Dim step = 1,
                Cut cut = Cut::IfCheap);
/// `source` has the rank of `shape`, or rank 0.
NodeId addBroadcast(Graph &graph, NodeId source, Shape shape);
/// Applies the view that `view` describes to `source`; its own operand is ignored.
NodeId addView(Graph &graph, NodeId source, const Node &view, Cut cut = Cut::IfCheap);

NodeId addConcat(Graph &graph, llvm::ArrayRef<NodeId> parts, size_t axis);
NodeId addReduce(Graph &graph, Op op, NodeId source, llvm::ArrayRef<int64_t> axes);
/// Any elementwise operation but Cast.
NodeId addElementwise(Graph &graph, Op op, llvm::ArrayRef<NodeId> operands);
/// Adds nothing if `source` has that dtype.
NodeId addCast(Graph &graph, NodeId source, DType dtype);
/// Adds `term` to a sum that may have no terms yet. A sum of halves is rounded at once.
void addTo(Graph &graph, std::optional<NodeId> &total, NodeId term);
NodeId addFilled(Graph &graph, DType dtype, Shape shape, int64_t literal);

/// The literal that fills a tensor, if one does.
std::optional<int64_t> fillingLiteral(const Graph &graph, NodeId id);

} // namespace sot::graph
