#pragma once

#include "graph/fusion/fuse.h"

namespace sot::graph {

/// What the profiler says about a nest.
struct NestSummary {
  /// Its costliest operations.
  std::string name;
  /// One for each arithmetic operation or function on a float.
  Dim flops;
  /// The origins of its nodes, with their estimated shares of its time.
  std::vector<std::pair<uint32_t, double>> origins;
};

/// One for each nest.
std::vector<NestSummary> summarize(const Graph &graph, const Fusion &fusion);

} // namespace sot::graph
