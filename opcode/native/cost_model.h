// Estimates of what machine code gains. They come from counts, so that runs repeat.
#pragma once

#include "opcode/native/region.h"

namespace sot {

/// Whether a large region saves too few calls and passes over memory to be sure of beating the
/// framework's own tuned kernels.
bool isBetterLeftToFramework(const Region &region, const Segment &segment);

/// What the regions save in one run, less what replay adds to the other steps, in units of one
/// interpreted instruction.
int64_t savingsOf(const Plan &plan, const Segment &segment);

} // namespace sot
