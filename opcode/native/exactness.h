// Which steps must give the framework's own bits.
#pragma once

#include "opcode/segment/segment.h"

#include <llvm/ADT/BitVector.h>

namespace sot {

/// Marks the steps whose floats go on to a discontinuous use, such as a floor, an integer cast or
/// a test for equality, in a later step or in the break that ends the segment.
llvm::BitVector findExactSteps(const Segment &segment);

} // namespace sot
