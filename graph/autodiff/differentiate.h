#pragma once

#include "graph/autodiff/rereads.h"

namespace sot::graph {

/// An input whose gradient is asked for, and the strides to give that gradient.
struct Wanted {
  unsigned input;
  Shape strides;
};

/// Reverse-mode differentiation. The result takes the `inputCount` inputs of `forward`, then the
/// gradient of each output, laid out as that output is. It gives the wanted gradients, and
/// recomputes the values of `forward` that they need; see `Partitioner` for saving some instead.
/// It can be differentiated again, unless it has `rereads`, which number further inputs.
///
/// Throws std::invalid_argument if `forward` has stores, or a gradient meets a node without a rule:
/// a `reduce_prod`, some library operations, or a slice whose step is a symbol.
Graph differentiate(Graph forward, unsigned inputCount, llvm::ArrayRef<Wanted> wanted,
                    const Rereads &rereads = Rereads());

/// Adds the gradient of one operand of the elementwise node or reduction `id`, given the node's own
/// gradient. Throws std::invalid_argument if there is no rule.
///
/// The formulas are arranged as PyTorch's, which decides what they give at ties, zeros and
/// infinities. A lowering that needs another answer states it with a CustomGradient.
NodeId addOperandGradient(Graph &graph, NodeId id, size_t operand, NodeId gradient);

/// For each of the first `count` inputs, whether running `graph` reads it.
std::vector<bool> readInputs(Graph graph, unsigned count);

} // namespace sot::graph
