#pragma once

#include "graph/ir/graph.h"

namespace sot::graph {

/// Computes f64 arithmetic in f32, which changes results, so it is not in the pipeline. Inputs,
/// outputs and stores keep their dtypes, and values that are only moved keep all their digits.
void narrowFloats(Graph &graph);

} // namespace sot::graph
