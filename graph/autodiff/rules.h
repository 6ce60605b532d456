#pragma once

#include "graph/ir/graph.h"

namespace sot::graph {

/// Adds the gradient of one operand of the elementwise node or reduction `id`, given the node's own
/// gradient. Throws std::invalid_argument if there is no rule.
///
/// The formulas are arranged as PyTorch's, which decides what they give at ties, zeros and
/// infinities. A lowering that needs another answer states it with a CustomGradient.
NodeId addOperandGradient(Graph &graph, NodeId id, size_t operand, NodeId gradient);

} // namespace sot::graph
