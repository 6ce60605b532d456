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

/// For each of the first `count` inputs, whether running `graph` reads it.
std::vector<bool> readInputs(Graph graph, unsigned count);

} // namespace sot::graph
