// Estimates of what machine code gains. They come from counts, so that runs repeat.
#pragma once

#include "opcode/native/region.h"

namespace sot {

/// Whether a region does one long operation that is bound by memory or by one function. There is
/// then nothing to fuse and no overhead to save, and the framework has its own tuned kernel.
bool isBetterLeftToFramework(const Region &region, const Segment &segment);

/// What the regions save in one run, less what replay adds to the other steps, in units of one
/// interpreted instruction.
int64_t savingsOf(const Plan &plan, const Segment &segment);

} // namespace sot
