#pragma once

#include "graph/graph.h"

namespace sot::graph {

/// An input whose gradient is asked for, and the strides to give that gradient.
struct Wanted {
  unsigned input;
  Shape strides;
};

/// Reverse-mode differentiation. The result takes the `inputCount` inputs of `forward`, then the
/// gradient of each output, laid out as that output is. It gives the wanted gradients, and
/// recomputes the values of `forward` that they need.
///
/// Throws std::invalid_argument if `forward` has stores, or a gradient meets a node without a rule:
/// a gather, a product, or a slice with a step.
Graph differentiate(Graph forward, unsigned inputCount, llvm::ArrayRef<Wanted> wanted);

/// Whether `graph` has a node for this input. What `differentiate` gives has no unused ones.
bool readsInput(const Graph &graph, unsigned input);

} // namespace sot::graph
