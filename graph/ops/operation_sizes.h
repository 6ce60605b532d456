#pragma once

#include "graph/ir/graph.h"

namespace sot::graph {

/// The distinct sizes, in elements, of the operations of a graph that has not been optimised, and
/// so still mirrors a framework's calls. A matmul counts one for many multiplications.
/// Copies, gathers and matmuls of one row, which frameworks often run serially, do not count.
std::vector<Dim> operationSizes(const Graph &graph);

} // namespace sot::graph
