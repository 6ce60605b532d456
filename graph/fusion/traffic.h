#pragma once

#include "graph/fusion/fuse.h"

namespace sot::graph {

/// The bytes that a nest moves if it reads each input and writes each output once. What is saved
/// only to undo a failed run does not count.
Formula trafficOf(const Graph &graph, const Fusion &fusion, const Nest &nest);

} // namespace sot::graph
