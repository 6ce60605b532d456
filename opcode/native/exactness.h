// Which steps must give the framework's own bits.
#pragma once

#include "graph/ir/graph.h"
#include "opcode/segment/segment.h"

#include <llvm/ADT/BitVector.h>

namespace sot {

/// Marks the steps whose floats go on to a discontinuous use, such as a floor, an integer cast or
/// a test for equality, in a later step or in the break that ends the segment.
llvm::BitVector findExactSteps(const Segment &segment);

/// Whether each NaN and each zero that a graph gives is sure to have the framework's sign. The
/// nodes of the `vouched` steps are taken at their word.
bool keepsSigns(const graph::Graph &graph, llvm::ArrayRef<uint32_t> vouched);

} // namespace sot
