// The functions and library kernels that one side computes much faster than the other.
#pragma once

#include "graph/ir/graph.h"
#include "opcode/segment/segment.h"

#include <llvm/ADT/DenseSet.h>

namespace sot {

struct Leads {
  double total = 0;               ///< In nanoseconds. It is negative if the framework is ahead.
  std::vector<uint32_t> laggards; ///< The steps in which it is.
  /// The steps that become matmuls or the like, and are one call of a library in the framework.
  llvm::DenseSet<uint32_t> libraryCalls;
};

Leads findLeads(const graph::Graph &graph, const Framework &framework, const Segment &segment);

} // namespace sot
