#pragma once

#include "graph/fusion/nest.h"
#include "graph/fusion/traits.h"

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

/// `place` puts a leaf in memory. Gives nothing if strides cannot line one up with `out`.
std::optional<Callee> formEpilogue(const Graph &graph, const Tail &tail, const ShapedRef &out,
                                   llvm::function_ref<MemRef(NodeId)> place);

} // namespace sot::graph
