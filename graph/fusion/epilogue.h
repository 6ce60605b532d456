#pragma once

#include "graph/fusion/traits.h"
#include "graph/ops/library_op.h"

namespace sot::graph {

/// Elementwise work that is all that anyone wants of a library call's result.
struct Tail {
  NodeId call;
  /// The elementwise nodes and reshapes that lead from the call to the last of them, in order.
  llvm::SmallVector<NodeId, 8> steps;
  /// Their other operands.
  llvm::SmallVector<NodeId, 8> leaves;
};

/// Finds a Tail that ends in `last`, which has the call's dtype and so can take its place.
std::optional<Tail> findTail(const Graph &graph, llvm::ArrayRef<Traits> traits, NodeId last);

/// `place` puts a leaf in memory. Gives nothing if strides cannot line one up with the call.
std::optional<Epilogue> formEpilogue(const Graph &graph, const Tail &tail,
                                     llvm::function_ref<MemRef(NodeId)> place);

} // namespace sot::graph
