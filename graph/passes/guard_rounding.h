#pragma once

#include "graph/ir/graph.h"

namespace sot::graph {

/// Makes a run fail where it meets a value for which the order of a sum or the last bits of a
/// function could decide more than the last bits of a result:
///
/// - a sum or product that is not finite, or could overflow in another order;
/// - deviations from a mean that are hardly greater than its rounding error, as in a constant row;
/// - a sum, mean or norm that nearly equals what it is compared with;
/// - a rounded value at the edge of a function's domain, or at a pole.
///
/// Results do not change. It is for callers that can compute them otherwise, so it is not in the
/// pipeline, and the graph cannot be differentiated afterwards.
void guardRounding(Graph &graph);

} // namespace sot::graph
