// What the profiler says about each nest.
#pragma once

#include "graph/fusion/fuse.h"
#include "graph/runtime/launch_table.h"

namespace sot::graph {

std::vector<LaunchSummary> summarize(const Graph &graph, const Fusion &fusion);

/// The bytes that a nest moves if it reads each input and writes each output once. What is saved
/// only to undo a failed run does not count.
Formula trafficOf(const Graph &graph, const Fusion &fusion, const Nest &nest);

} // namespace sot::graph
