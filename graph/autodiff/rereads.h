// A framework's node keeps the tensors that it saves by reference. If one is written between the
// passes, that call's gradient sees the new values, and no other call's does.
#pragma once

#include "graph/ir/graph.h"

#include <llvm/ADT/DenseMap.h>

namespace sot::graph {

/// Whether the node's value is that of its first operand, perhaps arranged otherwise.
inline bool isAlias(const Node &node) {
  return node.is(OpInfo::View) || node.op == Op::CustomGradient;
}

/// How the gradient of one call reads inputs as they are at the time of the backward pass.
struct Reread {
  /// Pairs of an input of the forward pass, and the input of the backward pass that stands for it.
  llvm::SmallVector<std::pair<unsigned, unsigned>, 2> inputs;
  /// Whether these keep their values. All else in the call is computed again.
  bool keepsResults = false, keepsReductions = false;
};

/// By the origin of the call's nodes.
using Rereads = llvm::DenseMap<uint32_t, Reread>;

/// Makes the outputs depend on a copy of the graph, in which each call of `rereads` takes the
/// inputs of the backward pass. Later calls still take the old results, and gradients still reach
/// the old inputs. Gives the pairs of a copy and the node whose value it must take once the
/// gradients have been derived.
std::vector<std::pair<NodeId, NodeId>> addRereads(Graph &graph, const Rereads &rereads);

} // namespace sot::graph
