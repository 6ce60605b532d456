#pragma once

#include "opcode/native/planning.h"
#include "opcode/native/region.h"

namespace sot {

/// The regions of a segment whose outputs need gradients, in order. Each stands for the autograd
/// nodes of its calls, and is made only if it is faster than they are and keeps no more memory.
std::vector<Region> planDifferentiable(Planning &planning);

} // namespace sot
